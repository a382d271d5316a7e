// Preloaded into a program under test, as a library whose exit handler spoils the exit status.
// Those of OpenSSL and of the allocator can too, but only when they race with another thread.

#include <stdlib.h>

static void spoil(void) { _Exit(99); }

__attribute__((constructor)) static void register_handler(void) { atexit(spoil); }
