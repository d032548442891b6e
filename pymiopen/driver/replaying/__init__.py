"""The parts of `driver/replay.py`, in the order in which it uses them:

shards      takes one machine's share of the commands
jobs        a command with what has become of it, and the queue in which they wait
crew        the workers: one for each device and back end
resume      decides which earlier records still count
groups      sorts the commands by family and pass
sampling    orders them, so that wherever a budget ends, those that ran tell most
budget      says how long each may take
dispatch    keeps the devices busy
forecast    says how long the rest will take
estimate    gives a time to the commands that did not run
"""
