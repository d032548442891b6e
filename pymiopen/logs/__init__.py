"""Reading logs: `source` decodes, `sift` picks lines, `lines` finds their commands, and `scan` counts them."""
