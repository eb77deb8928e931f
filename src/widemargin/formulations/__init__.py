"""The machines, each as a way to the one dual problem and back. See docs/mathematics.md."""
