// NVRTC by way of g++. The "cubin" is a shared object for the host.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#define API extern "C" int

namespace {

using std::string;
using Words = std::vector<string>;

enum Status { SUCCESS = 0, INVALID_OPTION = 5, COMPILATION = 6, INTERNAL_ERROR = 11 };
constexpr int ARCHITECTURES[] = {75, 80, 86, 89, 90};

struct File {
    string name, text;
};

struct Program {
    File source;
    std::vector<File> headers;
    string log, cubin;
};

// A temporary folder. Every path that it gives out is removed with it.
class Scratch {
    Words paths;

  public:
    string folder = string(getenv("TMPDIR") ?: "/tmp") + "/host-cuda-XXXXXX";
    const bool exists = mkdtemp(folder.data());

    ~Scratch() {
        for (const string &path : paths) unlink(path.c_str());
        rmdir(folder.c_str());
    }

    string path(const string &name) { return paths.emplace_back(folder + "/" + name); }

    string write(const string &name, const string &text) {
        if (FILE *file = fopen(path(name).c_str(), "we")) {
            fwrite(text.data(), 1, text.size(), file);
            fclose(file);
        }
        return paths.back();
    }

    string read(const string &name) {
        string text;
        if (FILE *file = fopen(path(name).c_str(), "re")) {
            char chunk[4096];
            while (size_t count = fread(chunk, 1, sizeof chunk, file)) text.append(chunk, count);
            fclose(file);
        }
        return text;
    }
};

bool run_compiler(const Words &options, Scratch &scratch, string &log) {
    std::vector<const char *> command = {"g++", "-std=c++17", "-march=x86-64-v3", "-pipe", "-xc++"};
    for (const string &option : options) command.push_back(option.c_str());
    command.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 2, scratch.path("log").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    int status = -1, error = posix_spawnp(&child, "g++", &actions, nullptr, (char **)command.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!error && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    log += error ? string("cannot run g++: ") + strerror(error) : scratch.read("log");
    return status == 0;
}

// A Kernel for each `__global__ void [__launch_bounds__(...)] name(`, so that the driver can call it whatever its
// parameter's type.
string describe_kernels(const string &text) {
    string descriptions;
    for (size_t at = 0; (at = text.find("__global__", at)) != string::npos;) {
        size_t open = text.find('(', at), keyword = text.find("__launch_bounds__", at);
        string bounds = "()";
        if (keyword < open) {
            size_t end = open + 1;
            for (int depth = 1; depth && end < text.size(); end++) depth += (text[end] == '(') - (text[end] == ')');
            bounds = text.substr(open, end - open);
            open = text.find('(', end);
        }
        size_t last = text.find_last_not_of(" \n", open - 1), before = text.find_last_of(" \n)", last);
        string name = text.substr(before + 1, last - before);
        descriptions += "EXPORT host_cuda::Kernel host_cuda_kernel_" + name + " = host_cuda::describe<" + name + ">";
        descriptions += bounds + ";\n";
        at = open;
    }
    return descriptions;
}

string definition(string option) {
    size_t equals = option.find('=');
    return "#define " + (equals == string::npos ? option + " 1" : option.replace(equals, 1, " ")) + "\n";
}

int compile(Program &program, int architecture, const string &definitions) {
    Scratch scratch;
    const char *include = getenv("HOST_CUDA_INCLUDE");
    if (!scratch.exists || !include) return INTERNAL_ERROR;
    // The rig's own headers of PTX are next on the search path.
    for (const File &header : program.headers)
        if (header.name.find("ptx") != 0) scratch.write(header.name, header.text);
    string number = std::to_string(architecture);
    // The definitions follow the prelude, whose names they might otherwise replace.
    string source =
        scratch.write("source", definitions + "#line 1 \"" + program.source.name + "\"\n" + program.source.text);
    Words options = {
        "-E",    "-nostdinc", "-D__CUDA_ARCH__=" + number + "0", "-I",   scratch.folder, "-I",
        include, "-include",  string(include) + "/prelude.h",    source, "-o",           scratch.path("expanded")};
    if (!run_compiler(options, scratch, program.log)) return COMPILATION;

    string expanded = scratch.read("expanded");
    source = scratch.write("module", "#define __global__\n#define __launch_bounds__(...)\n" + expanded +
                                         "#define EXPORT extern \"C\" __attribute__((visibility(\"default\"))) const\n"
                                         "EXPORT unsigned host_cuda_architecture = " +
                                         number + ";\n" + describe_kernels(expanded));
    // The frame limit is half a fiber's stack, which has no guard page.
    options = {"-O1",
               "-shared",
               "-fPIC",
               "-fno-plt",
               "-nostdlib",
               "-fvisibility=hidden",
               "-fno-exceptions",
               "-fno-strict-aliasing",
               "-fsanitize=alignment",
               "-fsanitize-undefined-trap-on-error",
               "-Werror=frame-larger-than=65536",
               source,
               "-o",
               scratch.path("cubin")};
    if (!run_compiler(options, scratch, program.log)) return COMPILATION;
    program.cubin = scratch.read("cubin");
    return SUCCESS;
}

int give(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return SUCCESS;
}

template <class T> int give(T *to, size_t value) {
    *to = value;
    return SUCCESS;
}

} // namespace

API nvrtcCreateProgram(void **program, const char *source, const char *name, int count, const char **headers,
                       const char **names) {
    auto created = new Program{{name ?: "default_program", source}, {}, {}, {}};
    for (int i = 0; i < count; i++) created->headers.push_back({names[i], headers[i]});
    *program = created;
    return SUCCESS;
}

API nvrtcDestroyProgram(void **program) {
    delete (Program *)*program;
    *program = nullptr;
    return SUCCESS;
}

API nvrtcCompileProgram(void *handle, int count, const char **options) {
    Program &program = *(Program *)handle;
    program.log = program.cubin = "";
    int architecture = ARCHITECTURES[0];
    string definitions;
    for (int i = 0; i < count; i++) {
        sscanf(options[i], "-arch=sm_%d", &architecture);
        sscanf(options[i], "--gpu-architecture=sm_%d", &architecture);
        if (!strncmp(options[i], "-D", 2)) definitions += definition(options[i] + 2);
    }
    for (int known : ARCHITECTURES)
        if (known == architecture) return compile(program, architecture, definitions);
    program.log = "the rig has no sm_" + std::to_string(architecture);
    return INVALID_OPTION;
}

#define PROGRAM (*(Program *)handle)
API nvrtcGetProgramLogSize(void *handle, size_t *size) { return give(size, PROGRAM.log.size() + 1); }
API nvrtcGetProgramLog(void *handle, char *log) { return give(log, PROGRAM.log.c_str(), PROGRAM.log.size() + 1); }
API nvrtcGetCUBINSize(void *handle, size_t *size) { return give(size, PROGRAM.cubin.size()); }
API nvrtcGetCUBIN(void *handle, char *cubin) { return give(cubin, PROGRAM.cubin.data(), PROGRAM.cubin.size()); }
API nvrtcGetNumSupportedArchs(int *count) { return give(count, std::size(ARCHITECTURES)); }
API nvrtcGetSupportedArchs(int *list) { return give(list, ARCHITECTURES, sizeof ARCHITECTURES); }
API nvrtcVersion(int *major, int *minor) { return give(major, 13) | give(minor, 0); }

extern "C" const char *nvrtcGetErrorString(int status) {
    if (status == SUCCESS) return "NVRTC_SUCCESS";
    if (status == INVALID_OPTION) return "NVRTC_ERROR_INVALID_OPTION";
    return status == COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INTERNAL_ERROR";
}
