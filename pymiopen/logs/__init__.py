"""Reading logs. Nothing here needs a device, and what is particular to an operation comes from the catalog.

`scan` is the interface. `files` finds the logs in a folder or an archive, and decompresses them. `scanner` leads each
through the other modules, in this order:

    source      decodes it into blocks of lines
    sift        picks a block's lines that the library logged, and the few others that may hold a command
    wrapping    joins such a line with those that continue it
    lines       finds the commands in the line; `context` tells who wrote each
    reading     parses one command, and undoes the logger's mistakes
    counting    decides which of them count as calls
    skipping    counts those that are not read
    notes       passes on what is wrong with a line

`patterns` turns each operation's LogDialect into the tables and regular expressions that they use.
"""
