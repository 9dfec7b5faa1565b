/* Clocks, threads and descriptors on Windows 10 and later. */
#include "os.h"

#ifdef _WIN32

#include <winsock2.h>

#include <bcrypt.h>
#include <errno.h>
#include <malloc.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>

#include "text.h"

/* From 1601, where Windows' time begins, to 1970, in its unit of 100 ns. */
#define UNIX_EPOCH INT64_C(116444736000000000)

_Static_assert(sizeof(anp_mutex) == sizeof(SRWLOCK) &&
                   sizeof(anp_cond) == sizeof(CONDITION_VARIABLE),
               "win32.h stands in for these");

int anp_errno_for(unsigned long windows_error)
{
    switch (windows_error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_DELETE_PENDING:
        return ENOENT;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
    case WSAEACCES:
        return EACCES;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
    case ERROR_NO_SYSTEM_RESOURCES:
    case WSAENOBUFS:
        return ENOMEM;
    case ERROR_TOO_MANY_OPEN_FILES:
    case WSAEMFILE:
        return EMFILE;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_SHARING_VIOLATION: /* as while a virus scanner has the file open */
    case ERROR_LOCK_VIOLATION:
        return EAGAIN;
    case ERROR_DIRECTORY:
        return ENOTDIR;
    case ERROR_FILENAME_EXCED_RANGE:
        return ENAMETOOLONG;
    case ERROR_INVALID_NAME:
    case ERROR_NO_UNICODE_TRANSLATION:
        return EINVAL;
    default:
        return EIO;
    }
}

/* This clock goes on while the system sleeps. */
int64_t anp_now(void)
{
    LARGE_INTEGER count;
    LARGE_INTEGER rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return (count.QuadPart / rate.QuadPart * ANP_SECOND) +
           (count.QuadPart % rate.QuadPart * ANP_SECOND / rate.QuadPart);
}

int64_t anp_time_suspended(void)
{
    return 0;
}

int64_t anp_wall_time(void)
{
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return ((int64_t)(((uint64_t)now.dwHighDateTime << 32U) | now.dwLowDateTime) - UNIX_EPOCH) *
           100;
}

int64_t anp_tick(void)
{
    return (int64_t)GetTickCount64();
}

void anp_mutex_lock(anp_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void anp_mutex_unlock(anp_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void anp_cond_init(anp_cond *cond)
{
    InitializeConditionVariable((CONDITION_VARIABLE *)cond);
}

void anp_cond_signal(anp_cond *cond)
{
    WakeConditionVariable((CONDITION_VARIABLE *)cond);
}

void anp_cond_wait_until(anp_cond *cond, anp_mutex *mutex, int64_t deadline)
{
    DWORD limit = deadline == ANYPOOL_NEVER ? INFINITE : (DWORD)anp_milliseconds_until(deadline);
    SleepConditionVariableSRW((CONDITION_VARIABLE *)cond, (SRWLOCK *)mutex, limit, 0);
}

void *anp_aligned_alloc(size_t alignment, size_t size)
{
    return _aligned_malloc(size, alignment);
}

void anp_aligned_free(void *block)
{
    _aligned_free(block);
}

typedef struct thread_start {
    void *(*run)(void *);
    void *argument;
    HANDLE handle;
} thread_start;

/* The thread's only handle. Whoever joins or detaches the thread closes it. */
static _Thread_local HANDLE own_handle;

static unsigned __stdcall run_thread(void *argument)
{
    thread_start start = *(thread_start *)argument;
    HeapFree(GetProcessHeap(), 0, argument);
    own_handle = start.handle;
    start.run(start.argument);
    return 0;
}

int anp_thread_start(anp_thread *thread, void *(*run)(void *), void *argument)
{
    /* A worker in a stuck callback can outlive anypool_free, and so a FreeLibrary. */
    static const char in_this_library = 0;
    HMODULE library;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       &in_this_library, &library);
    /* The system's heap: this is part of what a thread costs, as inside pthread_create, and not one
     * of the pool's own allocations. */
    thread_start *start = HeapAlloc(GetProcessHeap(), 0, sizeof *start);
    HANDLE handle =
        start ? (HANDLE)_beginthreadex(NULL, 0, run_thread, start, CREATE_SUSPENDED, NULL) : NULL;
    if (!handle) {
        HeapFree(GetProcessHeap(), 0, start);
        return start ? EAGAIN : ENOMEM;
    }
    *start = (thread_start){run, argument, handle};
    *thread = handle;
    ResumeThread(handle);
    return 0;
}

anp_thread anp_thread_self(void)
{
    return own_handle;
}

void anp_thread_detach(anp_thread thread)
{
    CloseHandle(thread);
}

void anp_thread_join(anp_thread thread)
{
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

void anp_thread_join_within(anp_thread thread, int64_t span)
{
    WaitForSingleObject(thread, (DWORD)anp_milliseconds_until(anp_now() + span));
    CloseHandle(thread);
}

/* A sleep can last 16 ms, however short it was meant to be. */
void anp_thread_sleep(int64_t span)
{
    for (int64_t end = anp_now() + span; anp_now() < end;) {
        Sleep(span < ANP_MILLISECOND ? 0 : (DWORD)anp_milliseconds_until(end));
    }
}

uint64_t anp_thread_id(void)
{
    return GetCurrentThreadId();
}

/* Windows 10 before version 1607 lacks the calls for threads' names, and so may MinGW's import
 * libraries. */
static void (*find_call(const char *name))(void)
{
    return (void (*)(void))GetProcAddress(GetModuleHandleA("kernelbase.dll"), name);
}

void anp_thread_set_name(const char *pool, const char *purpose)
{
    typedef HRESULT WINAPI describer(HANDLE, PCWSTR);
    describer *describe = (describer *)find_call("SetThreadDescription");
    char name[64];
    WCHAR wide[64];
    snprintf(name, sizeof name, "%.*s-%s", anp_fitting_length(pool, 48), pool, purpose);
    if (describe && MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, 64)) {
        describe(GetCurrentThread(), wide);
    }
}

void anp_thread_get_name(uint64_t id, char name[16])
{
    typedef HRESULT WINAPI reader(HANDLE, PWSTR *);
    reader *read_name = (reader *)find_call("GetThreadDescription");
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)id);
    char whole[256] = "";
    WCHAR *wide;
    /* The number of a thread that has ended may by now be that of another process's. */
    if (thread && read_name && GetProcessIdOfThread(thread) == GetCurrentProcessId() &&
        SUCCEEDED(read_name(thread, &wide))) {
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, whole, sizeof whole - 1, NULL, NULL);
        LocalFree(wide);
    }
    if (thread) {
        CloseHandle(thread);
    }
    snprintf(name, 16, "%.*s", anp_fitting_length(whole, 15), whole);
}

int anp_cancellation_disable(void)
{
    return 0;
}

void anp_cancellation_restore(int state)
{
    (void)state;
}

void anp_call_with_cleanup(void (*call)(void *), void (*clean_up)(void *), void *argument)
{
    (void)clean_up;
    call(argument);
}

bool anp_watch_forks(void)
{
    return true;
}

bool anp_on_fork(void (*handler)(void), atomic_bool *registered)
{
    (void)handler;
    (void)registered;
    return true;
}

static struct sockaddr_in loopback(uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return address;
}

int anp_loopback_socket(int *opened, uint16_t *port)
{
    /* Winsock counts these calls. It is never cleaned up, since a worker may outlive its pool. */
    WSADATA versions;
    int failure = WSAStartup(MAKEWORD(2, 2), &versions);
    SOCKET made = failure ? INVALID_SOCKET
                          : WSASocketW(AF_INET, SOCK_DGRAM, 0, NULL, 0,
                                       WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    struct sockaddr_in address = loopback(0);
    int size = sizeof address;
    if (made == INVALID_SOCKET || bind(made, (struct sockaddr *)&address, size) != 0 ||
        getsockname(made, (struct sockaddr *)&address, &size) != 0 ||
        ioctlsocket(made, (long)FIONBIO, &(u_long){1}) != 0) {
        failure = failure ? failure : WSAGetLastError();
        closesocket(made);
        return anp_errno_for((unsigned long)failure);
    }
    *opened = (int)made;
    *port = ntohs(address.sin_port);
    return 0;
}

/* From a socket of its own: one that sends to a closed port gets an error at its next receive. */
void anp_loopback_signal(uint16_t port)
{
    struct sockaddr_in address = loopback(port);
    int sender;
    if (anp_loopback_socket(&sender, &(uint16_t){0}) == 0) {
        sendto((SOCKET)sender, "", 1, 0, (struct sockaddr *)&address, sizeof address);
        closesocket((SOCKET)sender);
    }
}

/* Only a socket can be watched by every event loop on Windows. This one is connected to itself, so
 * no other can send to it. */
int anp_descriptor_open(anp_descriptor *descriptor)
{
    int opened;
    uint16_t port;
    *descriptor = ANP_NO_DESCRIPTOR;
    int failure = anp_loopback_socket(&opened, &port);
    if (failure) {
        return failure;
    }
    struct sockaddr_in own = loopback(port);
    if (connect((SOCKET)opened, (struct sockaddr *)&own, sizeof own) != 0) {
        failure = anp_errno_for((unsigned long)WSAGetLastError());
        closesocket((SOCKET)opened);
        return failure;
    }
    *descriptor = (anp_descriptor){opened, opened};
    return 0;
}

void anp_descriptor_signal(anp_descriptor descriptor)
{
    send((SOCKET)descriptor.writer, "", 1, 0);
}

void anp_descriptor_clear(anp_descriptor descriptor)
{
    char signal;
    while (recv((SOCKET)descriptor.reader, &signal, 1, 0) >= 0 ||
           WSAGetLastError() == WSAEMSGSIZE) {
    }
}

void anp_descriptor_close(anp_descriptor descriptor)
{
    closesocket((SOCKET)descriptor.reader);
}

bool anp_descriptors_wait(int first, int second, int64_t deadline)
{
    WSAPOLLFD watched[] = {{.fd = (SOCKET)first, .events = POLLRDNORM},
                           {.fd = (SOCKET)second, .events = POLLRDNORM}};
    WSAPoll(watched, second < 0 ? 1 : 2, anp_milliseconds_until(deadline));
    return watched[1].revents != 0;
}

int64_t anp_process_id(void)
{
    return GetCurrentProcessId();
}

void anp_host_name(char *name, size_t size)
{
    WCHAR wide[256] = L"";
    char whole[3 * 256] = "";
    GetComputerNameExW(ComputerNameDnsHostname, wide, &(DWORD){256});
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, whole, sizeof whole, NULL, NULL);
    snprintf(name, size, "%.*s", anp_fitting_length(whole, size - 1), whole);
}

bool anp_random_secret(void *bytes, size_t size)
{
    return BCryptGenRandom(NULL, bytes, (ULONG)size, BCRYPT_USE_SYSTEM_PREFERRED_RNG) == 0;
}

#endif
