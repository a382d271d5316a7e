/* Stops the system's clock at the second that the file CLOCK_FILE holds. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_REALTIME) return syscall(SYS_clock_gettime, clock, time);
    char digits[32] = {0};
    int file = open(getenv("CLOCK_FILE"), O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, digits, sizeof digits - 1) <= 0) abort();
    close(file);
    *time = (struct timespec){.tv_sec = atoll(digits)};
    return 0;
}
