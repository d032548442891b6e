/* The threads that run a job: our own, or those of the caller's OpenMP runtime. Ours spin briefly between jobs, because
 * waking a sleeper costs more than a small pass. */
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

/* MXCSR, x86's floating-point mode: flush subnormal inputs and results to zero, round to nearest, trap nothing. */
#define KERNEL_FLOAT_MODE 0x9FC0

/* Where one helper thread waits for its next job. */
typedef struct {
    _Alignas(CACHE_LINE) unsigned ticket; /* goes up when there is a job for this thread */
    pthread_cond_t wake;
} Seat;

/* What the threads of one job share. */
typedef struct {
    Job *job;
    const Arguments *arguments;
    Index threads;
    _Alignas(CACHE_LINE) Index next_task;
    Barrier barrier;
    Progress progress[MOST_THREADS];
} Run;

static struct {
    Run run;
    Index started; /* helper threads; thread 0 is the caller's, and has no use for its seat */
    int is_forked;
    Seat seats[MOST_THREADS];
} pool;
static pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER;   /* the pool runs one job at a time */
static pthread_mutex_t sleeping = PTHREAD_MUTEX_INITIALIZER; /* for the seats' condition variables */

/* With more threads than cores, the awaited thread may need this core, so a long wait yields it. */
void relax(Index spins) {
    if (spins < SPINS_BEFORE_YIELD) RELAX();
    else sched_yield();
}

/* Wait until *word differs from `old`, by spinning and then at most `yields` yields. Returns whether it does. */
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

static void prepare(Run *run, Job *job, const Arguments *arguments, Index threads) {
    run->job = job;
    run->arguments = arguments;
    run->threads = threads;
    run->next_task = 0;
    memset(run->progress, 0, threads * sizeof *run->progress);
}

static void take_part(Run *run, Index id, Index count) {
    Worker worker = {
        .id = id,
        .count = count,
        .barrier = &run->barrier,
        .progress = run->progress,
        .next_task = &run->next_task,
    };
#if defined(__x86_64__)
    /* Fading gradients reach the subnormal range, where x86 arithmetic is many times slower. */
    unsigned mode = _mm_getcsr();
    _mm_setcsr(KERNEL_FLOAT_MODE);
    run->job(run->arguments, &worker);
    _mm_setcsr(mode);
#else
    run->job(run->arguments, &worker);
#endif
    barrier_wait(worker.barrier, worker.count);
}

/* The main function of a helper thread. */
static void *serve(void *seat_pointer) {
    Seat *seat = seat_pointer;
    for (unsigned done = 0;; done++) {
        if (!changes_soon(&seat->ticket, done, YIELDS_BEFORE_SLEEP)) {
            pthread_mutex_lock(&sleeping);
            while (__atomic_load_n(&seat->ticket, __ATOMIC_ACQUIRE) == done) pthread_cond_wait(&seat->wake, &sleeping);
            pthread_mutex_unlock(&sleeping);
        }
        take_part(&pool.run, seat - pool.seats, pool.run.threads);
    }
    return NULL;
}

/* A forked child inherits the pool's state but not its threads, so it starts afresh. */
static void forget_threads(void) {
    memset(&pool, 0, sizeof pool);
    pool.is_forked = 1;
    pthread_mutex_init(&in_use, NULL);
    pthread_mutex_init(&sleeping, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }

static int start_threads(Index helpers) {
    /* New threads inherit this mask. With every signal blocked in them, signals go to the interpreter's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = 0;
    while (!error && pool.started < helpers) {
        Seat *seat = &pool.seats[pool.started + 1];
        pthread_t thread;
        pthread_cond_init(&seat->wake, NULL);
        error = pthread_create(&thread, NULL, serve, seat);
        pool.started += !error; /* count it only if it runs */
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static int run_on_own_threads(Job *job, const Arguments *arguments, Index threads) {
    pthread_mutex_lock(&in_use);
    int error = pool.started < threads - 1 ? start_threads(threads - 1) : 0;
    if (!error) {
        prepare(&pool.run, job, arguments, threads);
        pthread_mutex_lock(&sleeping);
        for (Index id = 1; id < threads; id++) __atomic_add_fetch(&pool.seats[id].ticket, 1, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&sleeping);
        for (Index id = 1; id < threads; id++) pthread_cond_signal(&pool.seats[id].wake);
        take_part(&pool.run, 0, threads);
    }
    pthread_mutex_unlock(&in_use);
    return error;
}

/* What each OpenMP thread does. The runtime may have given more threads than the job wants, or fewer. */
static void serve_openmp(void *run_pointer) {
    Run *run = run_pointer;
    const OpenMp *openmp = run->arguments->openmp;
    const Index count = openmp->thread_count() < run->threads ? openmp->thread_count() : run->threads;
    if (openmp->thread_number() < count) take_part(run, openmp->thread_number(), count);
}

int pool_run(Job *job, const Arguments *arguments, Index threads) {
    /* In a forked child, GNU OpenMP would wait for ever for the parent's threads. */
    const int has_openmp = arguments->openmp && !pool.is_forked;
    if (threads > 1 && !has_openmp) return run_on_own_threads(job, arguments, threads);
    Run run;
    run.barrier = (Barrier){0};
    prepare(&run, job, arguments, threads);
    if (threads == 1) take_part(&run, 0, 1);
    /* 0 asks for the usual number of threads. With fewer, the runtime would end the rest, only to start them again. */
    else arguments->openmp->parallel(serve_openmp, &run, 0, 0);
    return 0;
}
