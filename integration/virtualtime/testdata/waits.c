// Waits that only C programs make. Each is printed with its length in milliseconds.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void pause100(void) { usleep(100000); }

static void child(void (*work)(void)) {
	if (fork() == 0) {
		work();
		_exit(0);
	}
}

static void timed(const char *name, void (*work)(void)) {
	struct timespec from, to;
	clock_gettime(CLOCK_MONOTONIC, &from);
	work();
	clock_gettime(CLOCK_MONOTONIC, &to);
	printf("%s %ld\n", name, ((to.tv_sec - from.tv_sec) * 1000000000 + to.tv_nsec - from.tv_nsec) / 1000000);
	fflush(stdout);
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

// An instruction that the scheduler traps must not cost the program its own handler.
static void fault(void) {
	sigset_t all, before;
	signal(SIGSEGV, recover);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
#ifdef __x86_64__
	__builtin_ia32_rdtsc();
#endif
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (!sigsetjmp(recovery, 1)) *(volatile int *)0 = 1;
}

static pthread_mutex_t mutex;
static void *hold(void *nothing) {
	pthread_mutex_lock(&mutex);
	pause100();
	pthread_mutex_unlock(&mutex);
	return nothing;
}

static void priorityMutex(void) {
	pthread_mutexattr_t attributes;
	pthread_t threads[3];
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&mutex, &attributes);
	for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, hold, NULL);
	for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

static void signalDescriptor(void) {
	sigset_t set;
	struct signalfd_siginfo info;
	struct epoll_event event = {.events = EPOLLIN};
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	int fd = signalfd(-1, &set, 0), watcher = epoll_create1(0);
	epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &event);
	for (int polled = 0; polled < 2; polled++) {
		child(pause100);
		if (polled) epoll_wait(watcher, &event, 1, 5000);
		if (read(fd, &info, sizeof info) > 0) wait(NULL);
	}
}

static sem_t *semaphore;
static void post(union sigval unused) { sem_post(semaphore); }
static void postLater(void) {
	pause100();
	sem_post(semaphore);
}

static void posixTimer(void) {
	struct sigevent how = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post};
	struct itimerspec every = {{0, 50000000}, {0, 50000000}};
	timer_t timer;
	timer_create(CLOCK_MONOTONIC, &how, &timer);
	timer_settime(timer, 0, &every, NULL);
	for (int i = 0; i < 4; i++) sem_wait(semaphore);
	timer_delete(timer);
}

static void sharedSemaphore(void) {
	child(postLater);
	sem_wait(semaphore);
	wait(NULL);
}

static void stopFirst(void) {
	raise(SIGSTOP);
	pause100();
}

static void jobControl(void) {
	child(stopFirst);
	pid_t pid = waitpid(-1, NULL, WUNTRACED);
	pause100();
	kill(pid, SIGCONT);
	wait(NULL);
}

int main(int count, char **args) {
	semaphore = mmap(NULL, sizeof *semaphore, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sem_init(semaphore, 1, 0);
	timed("fault", fault);
	timed("priority mutex", priorityMutex);
	timed("signalfd", signalDescriptor);
	timed("timer", posixTimer);
	timed("shared semaphore", sharedSemaphore);
	timed("job control", jobControl);
	return execvp(args[1], args + 1);
}
