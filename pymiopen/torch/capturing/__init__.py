"""The parts of `capture`:

hooks       watches a model's modules, counts their commands and decides what to save
calls       what those need to know of one call of a module
images      the calls of convolution, batch norm and pooling
recurrent   those of RNNs
gradients   collects the gradients of one call
"""
