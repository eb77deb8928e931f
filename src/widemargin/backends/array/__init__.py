"""The back end for dense rows on a GPU, written on the array API.

The rows, β and the gradient lie on the device. The host runs the loop, and solves the working sets.
"""
