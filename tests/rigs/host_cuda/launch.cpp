// Modules, functions, and the launches that a GPU would refuse.
#include "rig.h"
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <list>
#include <string>
#include <unistd.h>

namespace host_cuda {

struct Module;
struct Function {
    Module *module;
    std::string name;
    const Kernel *kernel;
    unsigned max_shared_bytes = 48 * 1024, max_cluster = 8;
};

// Never freed, so that a launch after cuModuleUnload can be refused.
struct Module {
    void *library;
    std::list<Function> functions;
};

struct LaunchAttribute {
    enum { COOPERATIVE = 2, CLUSTER_DIMENSION = 4 };
    int id;
    alignas(8) unsigned value[16];
};

struct LaunchConfig {
    Index grid, block;
    unsigned shared_bytes;
    Stream *stream;
    const LaunchAttribute *attributes;
    unsigned attribute_count;
};

static void *load(const Elf64_Ehdr *image) {
    ssize_t bytes = image->e_shoff + image->e_shnum * image->e_shentsize; // the section table comes last
    std::string path = std::string(getenv("TMPDIR") ?: "/tmp") + "/host-cuda-XXXXXX";
    int file = mkstemp(path.data());
    if (file < 0) return nullptr;
    bool written = write(file, image, bytes) == bytes;
    close(file);
    void *library = written ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
    unlink(path.c_str());
    return library;
}

API cuModuleLoadData(Module **module, const Elf64_Ehdr *image) {
    if (!has_context()) return INVALID_CONTEXT;
    if (driver_version() < CUDA_VERSION) return INVALID_IMAGE;
    if (strncmp((const char *)image, ELFMAG, SELFMAG) || image->e_machine != EM_X86_64)
        return refuse(INVALID_IMAGE, "this image is not from the rig's NVRTC");
    void *library = load(image);
    if (!library) return refuse(INVALID_IMAGE, "%s", dlerror() ?: "cannot write a temporary file");
    auto target = (const unsigned *)dlsym(library, "host_cuda_architecture");
    if (!target || *target / 10 != architecture() / 10 || *target > architecture()) {
        dlclose(library);
        return NO_BINARY_FOR_GPU;
    }
    *module = new Module{library, {}};
    return SUCCESS;
}

API cuModuleUnload(Module *module) {
    Lock lock;
    if (!module->library) return INVALID_HANDLE;
    dlclose(module->library);
    module->library = nullptr;
    return SUCCESS;
}

API cuModuleGetFunction(Function **function, Module *module, const char *name) {
    Lock lock;
    if (!module->library) return INVALID_HANDLE;
    auto kernel = (const Kernel *)dlsym(module->library, (std::string("host_cuda_kernel_") + name).c_str());
    if (!kernel) return NOT_FOUND;
    *function = nullptr;
    for (Function &known : module->functions)
        if (known.kernel == kernel) *function = &known;
    if (!*function) *function = &module->functions.emplace_back(Function{module, name, kernel});
    return SUCCESS;
}

API cuFuncSetAttribute(Function *function, int attribute, unsigned value) {
    enum { MAX_DYNAMIC_SHARED = 8, NON_PORTABLE_CLUSTERS = 14 };
    Lock lock;
    if (attribute == MAX_DYNAMIC_SHARED && value <= shared_memory_limit()) function->max_shared_bytes = value;
    else if (attribute == NON_PORTABLE_CLUSTERS && architecture() >= 90) function->max_cluster = value ? 16 : 8;
    else return refuse(INVALID_VALUE, "%s: attribute %d cannot be %u", function->name.c_str(), attribute, value);
    return SUCCESS;
}

static int check_loaded(const Function &function) {
    return function.module->library ? SUCCESS : refuse(INVALID_HANDLE, "%s was unloaded", function.name.c_str());
}

static int configure(Launch &launch, const Function &function, const LaunchConfig &config) {
    auto no = [&](int status, const char *why) { return refuse(status, "%s: %s", function.name.c_str(), why); };
    if (int status = check_loaded(function)) return status;
    const Index &grid = config.grid, &block = config.block;
    launch = {function.name.c_str(), function.kernel, grid, block.x, config.shared_bytes, 1, false, {}};
    for (unsigned i = 0; i < config.attribute_count; i++) {
        auto &[id, value] = config.attributes[i];
        if (id == LaunchAttribute::COOPERATIVE) {
            launch.cooperative = value[0];
        } else if (id == LaunchAttribute::CLUSTER_DIMENSION) {
            if (architecture() < 90) return no(NOT_SUPPORTED, "clusters need sm_90");
            if (value[1] != 1 || value[2] != 1) return no(NOT_SUPPORTED, "the rig's clusters lie along x");
            launch.cluster = value[0];
        } else if (id) {
            return no(NOT_SUPPORTED, "a launch attribute that the rig lacks");
        }
    }
    if (!grid.x || !grid.y || !grid.z || !block.x) return no(INVALID_VALUE, "an empty grid or block");
    if (grid.x >> 31 || grid.y > 65535 || grid.z > 65535) return no(INVALID_VALUE, "the grid is too large");
    if (block.y != 1 || block.z != 1) return no(NOT_SUPPORTED, "the rig's blocks lie along x");
    if (block.x > 1024 || block.x > function.kernel->max_threads) return no(INVALID_VALUE, "too many threads");
    if (config.shared_bytes > function.max_shared_bytes) return no(INVALID_VALUE, "too much shared memory");
    if (!launch.cluster || launch.cluster > function.max_cluster) return no(INVALID_CLUSTER_SIZE, "bad cluster size");
    if (grid.x % launch.cluster) return no(INVALID_CLUSTER_SIZE, "the cluster does not divide the grid");
    if (launch.cooperative && (size_t)grid.x * grid.y * grid.z > multiprocessors())
        return no(COOPERATIVE_LAUNCH_TOO_LARGE, "more cooperating blocks than multiprocessors");
    return SUCCESS;
}

API cuOccupancyMaxActiveClusters(int *count, Function *function, const LaunchConfig *config) {
    Lock lock;
    Launch launch;
    if (int status = configure(launch, *function, *config)) return status;
    *count = multiprocessors() / launch.cluster;
    return SUCCESS;
}

API cuLaunchKernelEx(const LaunchConfig *config, Function *function, void **parameters, void **) {
    Lock lock;
    Launch launch;
    if (int status = configure(launch, *function, *config)) return status;
    if (launch.cluster > multiprocessors()) return refuse(INVALID_CLUSTER_SIZE, "%s: no cluster fits", launch.name);
    if (!parameters) return INVALID_VALUE;
    memcpy(launch.parameter, parameters[0], launch.kernel->parameter_bytes);
    return submit(config->stream, {Work::KERNEL, [=] { return check_loaded(*function) ?: execute(launch); }});
}

} // namespace host_cuda
