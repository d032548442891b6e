/* What the parts of the host runtime share. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OK = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    NOT_FOUND = 500,
    NOT_READY = 600,
    LAUNCH_FAILURE = 719
};
#define DEVICE_BYTES ((size_t)8 << 30)

typedef struct Event Event;
int hipEventRecord(Event *event, void *stream);

#pragma GCC visibility push(hidden)

/* device.c. One lock guards all state, and queued work runs under it. LOCKED holds it to the end of the scope. */
extern __thread int current_device;
int take_lock(void);
void drop_lock(int *unused);
#define LOCKED __attribute__((cleanup(drop_lock))) int locked = take_lock()

/* faults.c */
extern bool strict;
__attribute__((noreturn, format(printf, 1, 2))) void misuse(const char *format, ...);
bool ignored(const char *function);
bool allocation_fails(void);
bool launch_fails(void);
float product_fault(int inner_size, int *rows);

/* memory.c */
typedef enum { PAGEABLE, PINNED, ON_DEVICE } Place;
Place place_of(const void *pointer);
void check_owner(const void *pointer);
void check_range(const void *pointer, size_t bytes);
void expose(const void *pointer);
void hide_exposed(void);

/* streams.c. `submit` copies the arguments; `run` gets the copy when the work's turn comes. */
typedef struct {
    uintptr_t stream;
    uint64_t ticket; /* tickets rise across all streams, so waits cannot form a cycle */
} Mark;              /* a place in a stream */
Mark submit(void *stream, void (*run)(void *), const void *arguments, size_t bytes);
bool stream_exists(void *stream);
bool may_overlap(Mark earlier, Mark later);
void finish_stream(void *stream);
void finish_device(int device);

#pragma GCC visibility pop
