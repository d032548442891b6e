// hipRTC and comgr, the compiler libraries that Debian's MIOpen uses from ROCm 7 on. Both end in kernelcc.py.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace {
namespace fs = std::filesystem;
using Text = std::string;
using Options = std::vector<Text>;
enum { OK = 0, COMGR_ERROR = 1, RTC_COMPILATION_ERROR = 6 };

struct Program {
    Text name;                  // of the file to compile
    std::map<Text, Text> files; // that file and its headers
    Text code;
};

Text shell_word(const Text &text) {
    Text word = "'";
    for (char c : text) word += c == '\'' ? Text("'\\''") : Text(1, c);
    return word + "'";
}
// The compiler's messages go to stderr, so the logs below are empty.
bool compile(Program &program, const Options &options) {
    const char *compiler = getenv("HOST_ROCM_CC");
    Text name = fs::temp_directory_path() / "host-rocm-XXXXXX";
    if (!compiler || !mkdtemp(name.data())) return false;
    const fs::path folder = name;
    for (const auto &[file, text] : program.files) {
        fs::create_directories((folder / file).parent_path());
        std::ofstream(folder / file) << text;
    }
    Text command = "cd " + shell_word(folder) + " && " + compiler + " clang " + shell_word(program.name) + " -o code";
    for (const Text &option : options) command += " " + shell_word(option);
    program.code.clear();
    if (system(command.c_str()) == 0) {
        std::ifstream code(folder / "code", std::ios::binary);
        program.code.assign(std::istreambuf_iterator<char>(code), {});
    }
    fs::remove_all(folder);
    return !program.code.empty();
}

// comgr's handles are one word each, so pointers stand in for them.
enum { SOURCE = 1, EXECUTABLE = 8 };
enum { LINK_EXECUTABLE = 7, ASSEMBLE = 8 };
struct Item {
    int kind;
    Text name, bytes;
};
using Data = std::shared_ptr<Item>;
struct DataSet {
    std::vector<Data> items;
    Options options; // of the steps that led here
};
std::vector<Data> of_kind(const DataSet &set, int kind) {
    std::vector<Data> found;
    for (const Data &item : set.items)
        if (item->kind == kind) found.push_back(item);
    return found;
}
template <class T> int give(T *out, T value) {
    *out = value;
    return OK;
}
template <class T> int destroy(T *object) {
    delete object;
    return OK;
}
} // namespace

extern "C" {
int hiprtcVersion(int *major, int *minor) { return give(major, 9) | give(minor, 0); }
const char *hiprtcGetErrorString(int status) { return status ? "host compiler error" : "no error"; }
int hiprtcCreateProgram(Program **out, const char *text, const char *name, int count, const char **headers,
                        const char **header_names) {
    *out = new Program{name, {{name, text}}};
    for (int i = 0; i < count; i++) (*out)->files.emplace(header_names[i], headers[i]);
    return OK;
}
int hiprtcDestroyProgram(Program **program) { return destroy(*program); }
int hiprtcCompileProgram(Program *program, int count, const char **options) {
    return compile(*program, Options(options, options + count)) ? OK : RTC_COMPILATION_ERROR;
}
int hiprtcGetCodeSize(Program *program, size_t *bytes) { return give(bytes, program->code.size()); }
int hiprtcGetCode(Program *program, char *out) {
    program->code.copy(out, Text::npos);
    return OK;
}
int hiprtcGetProgramLogSize(Program *, size_t *bytes) { return give<size_t>(bytes, 0); }
int hiprtcGetProgramLog(Program *, char *) { return OK; }

void amd_comgr_get_version(size_t *major, size_t *minor) { *major = 3, *minor = 0; }
int amd_comgr_status_string(int status, const char **out) { return give(out, hiprtcGetErrorString(status)); }
int amd_comgr_create_data(int kind, Data **out) { return give(out, new Data(new Item{kind})); }
int amd_comgr_release_data(Data *data) { return destroy(data); }
int amd_comgr_set_data(Data *data, size_t size, const char *bytes) { return give(&(*data)->bytes, Text(bytes, size)); }
int amd_comgr_set_data_name(Data *data, const char *name) { return give(&(*data)->name, Text(name)); }
int amd_comgr_get_data(Data *data, size_t *size, char *out) {
    return give(size, out ? (*data)->bytes.copy(out, *size) : (*data)->bytes.size());
}
int amd_comgr_create_data_set(DataSet **out) { return give(out, new DataSet); }
int amd_comgr_destroy_data_set(DataSet *set) { return destroy(set); }
int amd_comgr_data_set_add(DataSet *set, Data *data) {
    set->items.push_back(*data);
    return OK;
}
int amd_comgr_action_data_count(DataSet *set, int kind, size_t *out) { return give(out, of_kind(*set, kind).size()); }
int amd_comgr_action_data_get_data(DataSet *set, int kind, size_t index, Data **out) {
    const auto found = of_kind(*set, kind);
    return index < found.size() ? give(out, new Data(found[index])) : COMGR_ERROR;
}
int amd_comgr_create_action_info(Options **out) { return give(out, new Options); }
int amd_comgr_destroy_action_info(Options *options) { return destroy(options); }
int amd_comgr_action_info_set_option_list(Options *options, const char **list, size_t count) {
    return give(options, Options(list, list + count));
}
int amd_comgr_action_info_set_isa_name(Options *, const char *) { return OK; }
int amd_comgr_action_info_set_language(Options *, int) { return OK; }
int amd_comgr_action_info_set_logging(Options *, bool) { return OK; }

// Every step but the last only hands the source and its options on.
int amd_comgr_do_action(int action, Options *options, DataSet *in, DataSet *out) {
    const auto sources = of_kind(*in, SOURCE);
    if (action == ASSEMBLE || sources.size() != 1) return COMGR_ERROR;
    if (action != LINK_EXECUTABLE) return give(out, DataSet{in->items, options->empty() ? in->options : *options});
    Program program{sources[0]->name};
    for (const Data &item : in->items) program.files.emplace(item->name, item->bytes);
    if (!compile(program, in->options)) return COMGR_ERROR;
    out->items.emplace_back(new Item{EXECUTABLE, "code", program.code});
    return OK;
}
}
