/* Fits QEMU's mps2-an386 and microbit, and both versions of the real micro:bit. */
MEMORY
{
    FLASH : ORIGIN = 0x00000000, LENGTH = 256K
    RAM : ORIGIN = 0x20000000, LENGTH = 16K
}
