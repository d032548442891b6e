// What Debian's build takes from Boost and from a newer C and C++ library than the host may have.
#include <cstdlib>
#include <cstring>
#include <exception>
#include <ios>
#include <random>
#include <string>

// Declared by hand: newer headers redirect these names to the very functions defined below.
extern "C" long plain_strtol(const char *, char **, int) __asm__("strtol");
extern "C" unsigned long plain_strtoul(const char *, char **, int) __asm__("strtoul");
extern "C" {
long __isoc23_strtol(const char *s, char **end, int base) { return plain_strtol(s, end, base); }
long long __isoc23_strtoll(const char *s, char **end, int base) { return plain_strtol(s, end, base); }
unsigned long __isoc23_strtoul(const char *s, char **end, int base) { return plain_strtoul(s, end, base); }
unsigned long long __isoc23_strtoull(const char *s, char **end, int base) { return plain_strtoul(s, end, base); }
void __cxa_call_terminate(void *) { std::terminate(); }
}

// std::string's replacement of `old_size` characters at `at` by text that lies in the same string.
void replace_overlapping(void *, char *, size_t, const char *, size_t, size_t) __asm__(
    "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE15_M_replace_coldEPcmPKcmm");
void replace_overlapping(void *, char *at, size_t old_size, const char *text, size_t size, size_t tail) {
    const std::string saved(text, size);
    memmove(at + size, at + old_size, tail);
    saved.copy(at, size);
}

static std::ios_base::Init streams;
namespace std {
void ios_base_library_init() {}
} // namespace std

namespace boost::system {
class error_code;
}
namespace boost::filesystem {
struct path {
    std::string text;
};
namespace detail {
path unique_path(const path &model, system::error_code *) {
    path result = model;
    std::random_device random;
    for (char &c : result.text)
        if (c == '%') c = "0123456789abcdef"[random() % 16];
    return result;
}
} // namespace detail
} // namespace boost::filesystem
