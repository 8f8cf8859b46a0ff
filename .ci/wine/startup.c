/* What the Windows build needs of Microsoft's static C runtime, which cannot be installed here. */

typedef void (*Callback)(void *, unsigned, void *);

int main(int, char **);
void exit(int);

/* The Rust runtime gets the arguments from the system. */
void mainCRTStartup(void) { exit(main(0, 0)); }

int _fltused;
void *type_info_methods __asm__("??_7type_info@@6B@");

/* The linker sorts these sections around the thread-local data and the destructors' callbacks. */
unsigned _tls_index;
__attribute__((section(".tls"))) static char tls_start = 0;
__attribute__((section(".tls$ZZZ"))) static char tls_end = 0;
__attribute__((section(".CRT$XLA"), used)) static const Callback before_callbacks = 0;
__attribute__((section(".CRT$XLZ"), used)) static const Callback after_callbacks = 0;
const struct {
    const void *start, *end, *index, *callbacks;
    unsigned zero_fill_size, characteristics;
} _tls_used = {&tls_start, &tls_end, &_tls_index, &before_callbacks + 1, 0, 0};
