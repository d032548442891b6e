/* The worker threads. They spin briefly between jobs, because waking a sleeper costs more than a small pass. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

#include "rnn.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#define RELAX() _mm_pause()
#elif defined(__aarch64__)
#define RELAX() __asm__ volatile("yield")
#else
#define RELAX() (void)0
#endif

enum { SPINS_BEFORE_YIELD = 2000, YIELDS_BEFORE_SLEEP = 400 };

typedef struct {
    _Alignas(64) unsigned ticket; /* changes when there is a job for this thread */
    pthread_cond_t wake;
} Seat;

static struct {
    Job *job;
    const Arguments *arguments;
    Index threads, started;
    _Alignas(64) Index next_task;
    Barrier barrier;
    Progress progress[MOST_THREADS];
    Seat seats[MOST_THREADS];
} pool;
static pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER, sleeping = PTHREAD_MUTEX_INITIALIZER;

/* Yielding keeps a machine with too many threads moving. */
void relax(Index spins) {
    if (spins < SPINS_BEFORE_YIELD) RELAX();
    else sched_yield();
}

/* Whether *word changed within that many yields. */
static int changes_soon(const unsigned *word, unsigned old, Index yields) {
    for (Index turn = 0; turn - SPINS_BEFORE_YIELD < yields; turn++) {
        if (__atomic_load_n(word, __ATOMIC_ACQUIRE) != old) return 1;
        relax(turn);
    }
    return 0;
}

void barrier_wait(Barrier *barrier, Index members) {
    if (members == 1) return;
    unsigned phase = __atomic_load_n(&barrier->phase, __ATOMIC_RELAXED);
    if (__atomic_add_fetch(&barrier->waiting, 1, __ATOMIC_ACQ_REL) < members) {
        changes_soon(&barrier->phase, phase, INT64_MAX);
        return;
    }
    __atomic_store_n(&barrier->waiting, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&barrier->phase, phase + 1, __ATOMIC_RELEASE);
}

static void run_job(Job *job, const Arguments *arguments, Worker worker) {
#if defined(__x86_64__)
    /* Fading gradients reach the subnormal range, where x86 arithmetic is many times slower. */
    unsigned mode = _mm_getcsr();
    _mm_setcsr(0x9FC0); /* flush them, round to nearest, trap nothing */
    job(arguments, &worker);
    _mm_setcsr(mode);
#else
    job(arguments, &worker);
#endif
    barrier_wait(worker.barrier, worker.count);
}

static void take_part(Index id) {
    run_job(pool.job, pool.arguments, (Worker){id, pool.threads, &pool.barrier, pool.progress, &pool.next_task, 0, 0});
}

static void *serve(void *seat_pointer) {
    Seat *seat = seat_pointer;
    for (unsigned done = 0;; done++) {
        if (!changes_soon(&seat->ticket, done, YIELDS_BEFORE_SLEEP)) {
            pthread_mutex_lock(&sleeping);
            while (__atomic_load_n(&seat->ticket, __ATOMIC_ACQUIRE) == done) pthread_cond_wait(&seat->wake, &sleeping);
            pthread_mutex_unlock(&sleeping);
        }
        take_part(seat - pool.seats);
    }
    return NULL;
}

/* A forked child has none of the threads. */
static void forget_threads(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&in_use, NULL);
    pthread_mutex_init(&sleeping, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }

static int start_threads(Index helpers) {
    sigset_t all, before; /* signals belong to the interpreter's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = 0;
    while (!error && pool.started < helpers) {
        Seat *seat = &pool.seats[pool.started + 1];
        pthread_t thread;
        pthread_cond_init(&seat->wake, NULL);
        error = pthread_create(&thread, NULL, serve, seat);
        pool.started += !error;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int pool_run(Job *job, const Arguments *arguments, Index threads) {
    if (threads == 1) {
        Index next_task = 0;
        run_job(job, arguments, (Worker){0, 1, NULL, NULL, &next_task, 0, 0});
        return 0;
    }
    pthread_mutex_lock(&in_use);
    int error = pool.started < threads - 1 ? start_threads(threads - 1) : 0;
    if (!error) {
        pool.job = job, pool.arguments = arguments, pool.threads = threads, pool.next_task = 0;
        memset(pool.progress, 0, threads * sizeof *pool.progress);
        pthread_mutex_lock(&sleeping);
        for (Index id = 1; id < threads; id++) __atomic_add_fetch(&pool.seats[id].ticket, 1, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&sleeping);
        for (Index id = 1; id < threads; id++) pthread_cond_signal(&pool.seats[id].wake);
        take_part(0);
    }
    pthread_mutex_unlock(&in_use);
    return error;
}
