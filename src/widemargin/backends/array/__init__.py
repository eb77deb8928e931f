"""The back end for dense rows on a GPU, written on the array API.

The rows, β and the gradient lie on the device. The host runs the decomposition loop, and solves its working sets.
"""
