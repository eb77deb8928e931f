import signal

# A shell's background jobs ignore Ctrl-C, and the tests that send it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
