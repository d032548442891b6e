"""Only for pickles of format version 1. The log reader is `pymiopen.logs`."""
