// By default jemalloc has four arenas for each core, keeps free pages for 10 s, and caches blocks of up to 32 kB
// for each thread. It reads this variable before `main`, and exporting a symbol from Rust would take `unsafe`.
const char *_rjem_malloc_conf = "narenas_ratio:1,dirty_decay_ms:500,tcache_max:8192";
