// Start-up and an instruction counter for QEMU's Cortex-M boards. On a real one, your vendor's
// start-up code replaces this.

#include <stdint.h>

static volatile uint32_t *const SYSTICK = (volatile uint32_t *)0xE000E010;
enum { CONTROL, RELOAD, CURRENT, TICK_MASK = (1 << 24) - 1 };

// Newlib's, which sets up the C library and calls main.
void _start(void);

static void reset(void) {
#ifdef __ARM_FP
  *(volatile uint32_t *)0xE000ED88 |= 0xF << 20;  // Turns the FPU on.
#endif
  SYSTICK[RELOAD] = TICK_MASK;
  SYSTICK[CONTROL] = 5;  // On, at the core's clock.
  _start();
}

__attribute__((section(".vectors"))) const struct {
  uint32_t stack;
  void (*reset)(void);
} vectors = {0x20004000, reset};

static inline uint32_t now(void) { return SYSTICK[CURRENT]; }
static inline uint32_t ticks_since(uint32_t start) { return (start - now()) & TICK_MASK; }

// Under `-icount shift=7` an instruction takes 128 ns, and a tick 40.
static inline unsigned tenths_of_instructions(uint64_t ticks, uint32_t calls) {
  return (unsigned)(ticks * 400 / 128 / calls);
}
