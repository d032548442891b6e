// Never launched. The driver is asked how many clusters of it would run at once.
struct ProbeJob {};

extern "C" __global__ void probe(const ProbeJob) {}
