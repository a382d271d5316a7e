// Preloaded into a server under test. It tells the harness of each change that the server is about
// to make to a file under DISK_ROOT, and fails the call if the harness says so. What a fault, a
// full disk or a power cut then means is all in the harness.
//
// A question is one line, "operation number path". The answer is an int: 0, or an errno.

#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// Makes a call unless the harness refuses it. The lock is held from the question to the end of the
// call, so the harness sees the files as they are between calls.
#define GUARDED(operation, number, path, call)                                                     \
    ({                                                                                             \
        pthread_mutex_lock(&lock);                                                                 \
        int refusal = ask(operation, number, path);                                                \
        ssize_t result = refusal ? (errno = refusal, -1) : (call);                                 \
        pthread_mutex_unlock(&lock);                                                               \
        result;                                                                                    \
    })

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int harness = -1;

static int ask(const char *operation, long long number, const char *path) {
    if (harness < 0) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("DISK_SOCKET"));
        harness = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(harness, (struct sockaddr *)&address, sizeof address) < 0) {
            return EIO;
        }
    }
    char line[PATH_MAX + 64];
    int length = snprintf(line, sizeof line, "%s %lld %s\n", operation, number, path);
    int answer;
    if (TEMP_FAILURE_RETRY(send(harness, line, length, MSG_NOSIGNAL)) != length ||
        TEMP_FAILURE_RETRY(recv(harness, &answer, sizeof answer, MSG_WAITALL)) != sizeof answer) {
        return EIO;
    }
    return answer;
}

static bool is_watched(const char *path) {
    const char *root = getenv("DISK_ROOT");
    return root && strncmp(path, root, strlen(root)) == 0;
}

// Finds the path of an open file, and says whether it is watched.
static bool find(int file, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = '\0';
    return is_watched(path);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!(flags & (O_CREAT | O_TRUNC)) || !is_watched(path)) {
        return REAL(open64)(path, flags, mode);
    }
    const char *operation = access(path, F_OK) ? "create" : flags & O_TRUNC ? "resize" : "open";
    return GUARDED(operation, 0, path, REAL(open64)(path, flags, mode));
}

int mkdir(const char *path, mode_t mode) {
    if (!is_watched(path)) {
        return REAL(mkdir)(path, mode);
    }
    return GUARDED("create", 0, path, REAL(mkdir)(path, mode));
}

int rename(const char *from, const char *to) {
    if (!is_watched(to)) {
        return REAL(rename)(from, to);
    }
    return GUARDED("rename", 0, to, REAL(rename)(from, to));
}

int unlink(const char *path) {
    if (!is_watched(path)) {
        return REAL(unlink)(path);
    }
    return GUARDED("remove", 0, path, REAL(unlink)(path));
}

int ftruncate64(int file, off64_t length) {
    char path[PATH_MAX];
    if (!find(file, path)) {
        return REAL(ftruncate64)(file, length);
    }
    return GUARDED("resize", length, path, REAL(ftruncate64)(file, length));
}

// A write that fails leaves half of its bytes behind, unless it is for lack of room.
ssize_t write(int file, const void *bytes, size_t count) {
    char path[PATH_MAX];
    if (!find(file, path)) {
        return REAL(write)(file, bytes, count);
    }
    struct stat status;
    off_t offset = lseek(file, 0, SEEK_CUR);
    if (fstat(file, &status) == 0 && offset < status.st_size) {
        return GUARDED("rewrite", offset, path, REAL(write)(file, bytes, count));
    }
    ssize_t written = GUARDED("write", count, path, REAL(write)(file, bytes, count));
    if (written < 0 && errno == EIO) {
        REAL(write)(file, bytes, count / 2);
        errno = EIO;
    }
    return written;
}

// Writing only the first part is allowed, and the caller comes back with the rest.
ssize_t writev(int file, const struct iovec *parts, int count) {
    char path[PATH_MAX];
    if (!find(file, path)) {
        return REAL(writev)(file, parts, count);
    }
    for (int part = 0; part < count; part++) {
        if (parts[part].iov_len > 0) {
            return write(file, parts[part].iov_base, parts[part].iov_len);
        }
    }
    return 0;
}

// The harness keeps what is synced, so the real disk need not.
int fsync(int file) {
    char path[PATH_MAX];
    return find(file, path) ? GUARDED("sync", 0, path, 0) : REAL(fsync)(file);
}

int fdatasync(int file) { return fsync(file); }
