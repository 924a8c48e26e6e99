/* Code that never runs, and gives a table ROWS rows. Directives would take long to assemble. */
    .text
code:
    .fill ROWS, 1, 0xcc

    .section .eh_frame, "a", @unwind
common:
    .long 20, 0
    .byte 1
    .asciz "zR"
    .byte 1, 0x78, 16, 1, 0x1b    /* factors 1 and -8, rip, addresses relative in 4 bytes */
    .byte 0x0c, 7, 8, 0x90, 1, 0, 0 /* CFA = rsp + 8, rip at CFA - 8 */

    .long 2f - 1f
1:  .long 1b - common, code - ., ROWS, 0
    .rept ROWS / 8
    /* Twice on each line: a byte with CFA = rsp + 16, and one with rsp + 8. */
    .long 0x0e41100e, 0x100e4108, 0x41080e41
    .long 0x0e41100e, 0x100e4108, 0x41080e41
    .endr
2:

    .section .note.GNU-stack, "", @progbits
