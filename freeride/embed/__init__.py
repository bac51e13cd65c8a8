"""freeride for C, C++ and Fortran hosts.

`shim.c` is built as a library that starts Python inside the host and passes each call on to a
`Session`. It links to neither MPI nor Python: the host's own link step supplies both.
"""
