"""Reading logs. Nothing here needs a device, and what is particular to an operation comes from the catalog.

`scan` is the interface. `files/` finds the logs in a path, and `scanner` leads each through these, in this order:

    source      decodes it, and cuts it into each `block` of lines
    sift        picks a block's lines that the library logged, and the few others that may hold a command
    numbering   tells the counts of `uniq -c` from other numbers
    wrapping    joins a line with those that continue it
    parsing     gives all the commands in the line: ours from `lines`, and others from `skipping`
    context     tells who wrote a command, and `shell` what stands around it
    reading     parses one command, and undoes the logger's mistakes
    templates   spares that work where a command differs from an earlier one only in its sizes
    switches    gives it the settings that a replay takes
    counters    hands it to its operation's `counting`, which decides whether it is a call, with `echoes` and `holding`
    hindsight   ties `evidence` of errors to the commands before them, which `history` finds
    notes       passes on what is wrong with a line

`patterns` turns each operation's LogDialect into the tables and regular expressions that they use.
"""
