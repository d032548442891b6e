"""`diagnose`: from a program or its log to a bug report. `run` leads through the other modules, in this order:

folder         the report's folder, and what a later run resumes from
program        runs the user's program, and `passthrough` shows its output
subject        the commands, errors and captured calls to look into
lab            the back end on which they are replayed, and the trials on it
investigation  shares the time among the replay and the next three
inquiry        looks into one failure
cases          tells a library's fault from a true overflow in a captured call
speed          looks for faster solvers
overview       what needs no device: known faults, and each family's share
gaps           what was not checked
findings       holds what was found
report         writes it in `markdown`, with the `verdict` first, and without what `privacy` takes out
"""
