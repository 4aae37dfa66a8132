// Preloaded into a program that is run only as a check. What it writes to a file from before
// STARTED (nanoseconds) goes nowhere, and no such file is removed or replaced.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int is_older(int folder, const char *path) {
    struct stat found;
    return path && !fstatat(folder, path, &found, 0) && S_ISREG(found.st_mode) &&
           found.st_ctim.tv_sec * 1000000000LL + found.st_ctim.tv_nsec < STARTED;
}

static const char *spared(int folder, const char *path, int writes) {
    return writes && is_older(folder, path) ? "/dev/null" : path;
}

#define OPEN(name, parameters, folder)                                                   \
    int name parameters {                                                                \
        va_list rest;                                                                    \
        va_start(rest, flags);                                                           \
        int mode = va_arg(rest, int), writes = flags & (O_WRONLY | O_RDWR | O_TRUNC);    \
        va_end(rest);                                                                    \
        return NEXT(openat64)(folder, spared(folder, path, writes), flags, mode);        \
    }
OPEN(open, (const char *path, int flags, ...), AT_FDCWD)
OPEN(open64, (const char *path, int flags, ...), AT_FDCWD)
OPEN(openat, (int at, const char *path, int flags, ...), at)
OPEN(openat64, (int at, const char *path, int flags, ...), at)

#define SPARED(path, mode) spared(AT_FDCWD, path, strpbrk(mode, "wa+") != NULL)
FILE *fopen(const char *path, const char *mode) { return NEXT(fopen)(SPARED(path, mode), mode); }
FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }
FILE *freopen(const char *path, const char *mode, FILE *stream) {
    return NEXT(freopen)(SPARED(path, mode), mode, stream);
}
int creat(const char *path, mode_t mode) { return open(path, O_CREAT | O_WRONLY | O_TRUNC, mode); }

int remove(const char *path) { return is_older(AT_FDCWD, path) ? 0 : NEXT(remove)(path); }
int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }
int unlinkat(int at, const char *path, int flags) {
    return is_older(at, path) ? 0 : NEXT(unlinkat)(at, path, flags);
}
int truncate(const char *path, off_t size) {
    return is_older(AT_FDCWD, path) ? 0 : NEXT(truncate)(path, size);
}
int renameat2(int from_at, const char *from, int to_at, const char *to, unsigned flags) {
    if (is_older(from_at, from) || is_older(to_at, to)) return 0;
    return NEXT(renameat2)(from_at, from, to_at, to, flags);
}
int renameat(int from_at, const char *from, int to_at, const char *to) {
    return renameat2(from_at, from, to_at, to, 0);
}
int rename(const char *from, const char *to) { return renameat(AT_FDCWD, from, AT_FDCWD, to); }
