"""Reading logs. Nothing here needs a device, and what is particular to an operation comes from the catalog.

`scan` leads a log through the other modules, in this order:

    source      decompresses and decodes it into blocks of lines
    sift        picks the few lines of a block that may hold a command
    wrapping    joins such a line with those that continue it
    lines       finds the commands in the line, and tells who wrote each
    reading     parses one command
    counting    decides which of them count as calls

`patterns` turns each operation's LogDialect into the regular expressions that they use.
"""
