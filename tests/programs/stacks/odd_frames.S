/* Frames that compilers do not make. Most are f(name, next), and call next(name). */

.ifdef ONLY_DEBUG_FRAME
    .cfi_sections .debug_frame
.endif

.macro function name
    .globl \name
    .type \name, @function
    .p2align 4
\name:
.endm

.macro end name
    .size \name, . - \name
.endm

/* Loses rsp, so that only the register leads to the caller. */
.macro cfa_in register
function cfa_in_\register
    .cfi_startproc
    push %\register
    .cfi_def_cfa_offset 16
    .cfi_offset %\register, -16
    mov %rsp, %\register
    .cfi_def_cfa_register %\register
    sub $200, %rsp
    and $-64, %rsp
    call *%rsi
    mov %\register, %rsp
    .cfi_def_cfa_register %rsp
    pop %\register
    .cfi_def_cfa_offset 8
    .cfi_restore %\register
    ret
    .cfi_endproc
end cfa_in_\register
.endm

    .text
    cfa_in rbx
    cfa_in r12

function cfa_in_r10
    .cfi_startproc
    mov %rsp, %r10
    .cfi_def_cfa_register %r10
    sub $200, %rsp
    and $-64, %rsp
    mov $200, %ecx
1:  dec %ecx
    jnz 1b
    mov %r10, %rsp
    .cfi_def_cfa_register %rsp
    ret
    .cfi_endproc
end cfa_in_r10

/* As OpenSSL does it. */
function cfa_behind_pointer
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    sub $200, %rsp
    and $-64, %rsp
    mov %rax, 40(%rsp)
    .cfi_escape 0x0f, 5, 0x77, 40, 0x06, 0x23, 8 /* CFA = [rsp + 40] + 8 */
    call *%rsi
    mov 40(%rsp), %rsp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
end cfa_behind_pointer

function remembers_state
    .cfi_startproc
    sub $40, %rsp
    .cfi_def_cfa_offset 48
    test %rsi, %rsi
    jnz 1f
    .cfi_remember_state
    add $40, %rsp
    .cfi_def_cfa_offset 8
    ret
1:  .cfi_restore_state
    call *%rsi
    add $40, %rsp
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc
end remembers_state

/* It has no frame pointer either. */
function lacks_cfi
    push %rbp
    sub $32, %rsp
    mov $1, %ebp
    call *%rsi
    add $32, %rsp
    pop %rbp
    ret
end lacks_cfi

/* Its CFI takes the word that it pushes for the return address. */
function has_wrong_cfi
    .cfi_startproc
    push $0x5ec4e7
    call *%rsi
    pop %rax
    ret
    .cfi_endproc
end has_wrong_cfi

function has_unusual_cfi
    .cfi_startproc
    push %rsp
    .cfi_escape 0x0f, 6, 0x77, 0, 0x06, 0x1f, 0x1f, 0x96 /* CFA = -(-[rsp]) */
    call *%rsi
    pop %rax
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
end has_unusual_cfi

/* To be copied into anonymous memory. */
    .section .rodata
    .globl framed_code, frameless_code, code_with_stub, code_with_leftover, end_of_code
framed_code:
    push %rbp
    mov %rsp, %rbp
    sub $48, %rsp
    call *%rsi
    add $48, %rsp
    pop %rbp
    ret
frameless_code:
    push %rbp
    mov $1, %ebp
    call *%rsi
    pop %rbp
    ret
code_with_stub:
    push %rbp
    mov %rsp, %rbp
    call 1f
    pop %rbp
    ret
1:  mov $2000, %ecx
2:  dec %ecx
    jnz 2b
    ret
/* The callee has a frame, and on top of it a word that looks like its return address. */
code_with_leftover:
    push %rbp
    mov %rsp, %rbp
    call 1f
    pop %rbp
    ret
1:  push %rbp
    mov %rsp, %rbp
    push 8(%rbp)
    mov $2000, %ecx
2:  dec %ecx
    jnz 2b
    leave
    ret
end_of_code:

    .section .note.GNU-stack, "", @progbits
