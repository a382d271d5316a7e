// Preloaded into a server under test, to make a connection panic as a bug would. Once the file
// CLOCK_TRIGGER exists, the next connection to ask for the time of day gets an error, which Rust's
// standard library turns into a panic.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static int (*real)(clockid_t, struct timespec *);

int clock_gettime(clockid_t clock, struct timespec *time) {
    char thread[16] = "";
    prctl(PR_GET_NAME, thread);
    if (clock == CLOCK_REALTIME && strcmp(thread, "connection") == 0 &&
        unlink(getenv("CLOCK_TRIGGER")) == 0) {
        errno = EINVAL;
        return -1;
    }
    if (!real) {
        real = (__typeof__(real))dlsym(RTLD_NEXT, "clock_gettime");
    }
    return real(clock, time);
}
