/* Folders, locked files and named pipes on Windows. Paths are UTF-8.
 *
 * A lock here keeps others from reading, so it is on a byte far beyond the end of the file. A
 * "pipe" is a socket on the loopback interface, and a file that holds its port, because a real
 * named pipe could not be waited for together with a socket. */
#include "os.h"

#ifdef _WIN32

#include <winsock2.h>

#include <aclapi.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_PATH 1024

typedef struct wide_path {
    WCHAR text[LONGEST_PATH];
} wide_path;

static int errno_if(bool failed)
{
    return failed ? anp_errno_for(GetLastError()) : 0;
}

/* A path that cannot be converted becomes empty, which no call accepts. */
static WCHAR *widen(const char *path, wide_path *wide)
{
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide->text, LONGEST_PATH)) {
        wide->text[0] = L'\0';
    }
    /* Windows does this itself, except to a path that begins with \\?\, as a long path must. */
    for (WCHAR *next = wide->text; *next; next++) {
        *next = *next == L'/' ? L'\\' : *next;
    }
    return wide->text;
}

#define WIDE(path) widen(path, &(wide_path){{0}})

static void append_narrow(anp_buffer *path, const WCHAR *wide)
{
    char narrow[3 * LONGEST_PATH] = "";
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, narrow, sizeof narrow, NULL, NULL);
    anp_buffer_print(path, "%s", narrow);
}

/* Others may always read, write and delete the file, as they may on POSIX. */
static int open_file(HANDLE *file, const char *path, DWORD access, DWORD disposition)
{
    *file = CreateFileW(WIDE(path), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                        NULL, disposition, FILE_FLAG_OPEN_REPARSE_POINT, NULL);
    return errno_if(*file == INVALID_HANDLE_VALUE);
}

static OVERLAPPED at(uint64_t offset)
{
    OVERLAPPED position = {0};
    position.Offset = (DWORD)offset;
    position.OffsetHigh = (DWORD)(offset >> 32U);
    return position;
}

int anp_file_write(const anp_file *file, size_t offset, const void *bytes, size_t size)
{
    OVERLAPPED position = at(offset);
    DWORD written;
    return errno_if(!WriteFile(file->handle, bytes, (DWORD)size, &written, &position));
}

int anp_file_read(const anp_file *file, size_t offset, void *bytes, size_t size, size_t *count)
{
    OVERLAPPED position = at(offset);
    DWORD result = 0;
    bool succeeded = ReadFile(file->handle, bytes, (DWORD)size, &result, &position);
    *count = result;
    return errno_if(!succeeded && GetLastError() != ERROR_HANDLE_EOF);
}

int anp_file_lock(const anp_file *file, bool exclusive)
{
    OVERLAPPED position = at(UINT64_C(1) << 40U);
    DWORD flags = LOCKFILE_FAIL_IMMEDIATELY | (exclusive ? LOCKFILE_EXCLUSIVE_LOCK : 0);
    return errno_if(!LockFileEx(file->handle, flags, 0, 1, 0, &position));
}

/* Not LOCALAPPDATA, of which a packaged program, such as the Microsoft Store's Python, gets a
 * private copy. */
void anp_runtime_folder(anp_buffer *path)
{
    WCHAR folder[LONGEST_PATH] = L"";
    GetEnvironmentVariableW(L"USERPROFILE", folder, LONGEST_PATH);
    if (!folder[0]) {
        GetTempPathW(LONGEST_PATH, folder); /* a service may have no profile */
    }
    append_narrow(path, folder);
    anp_buffer_print(path, "\\.anypool");
}

int anp_absolute_path(const char *path, anp_buffer *absolute)
{
    wide_path whole;
    DWORD length = GetFullPathNameW(WIDE(path), LONGEST_PATH, whole.text, NULL);
    if (length == 0 || length >= LONGEST_PATH) {
        return length ? ENAMETOOLONG : errno_if(true);
    }
    append_narrow(absolute, whole.text);
    return absolute->failed ? ENOMEM : 0;
}

/* Only the last step's failure counts, since the first ones may be a drive or a server. */
int anp_folder_make(const char *path)
{
    wide_path start;
    for (WCHAR *next = widen(path, &start); *next; next++) {
        if (*next == L'\\' || *next == L'/') {
            *next = L'\0';
            CreateDirectoryW(start.text, NULL);
            *next = L'\\';
        }
    }
    return anp_folder_make_last(path);
}

int anp_folder_make_last(const char *path)
{
    int failure = errno_if(!CreateDirectoryW(WIDE(path), NULL));
    return failure && anp_path_exists(path) ? 0 : failure;
}

/* A folder's access list is inherited, so nothing more is needed for a group. */
int anp_folder_make_for_group(const char *path, const char *parent)
{
    (void)parent;
    return anp_folder_make(path);
}

static bool is_own_user(PSID owner)
{
    union {
        TOKEN_USER user;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } own;
    HANDLE token;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) {
        return false;
    }
    bool same = GetTokenInformation(token, TokenUser, &own, sizeof own, &(DWORD){0}) &&
                EqualSid(owner, own.user.User.Sid);
    CloseHandle(token);
    return same;
}

/* Only the owner is checked. Who else may write is left to the owner's access list. */
int anp_folder_access(const char *path, bool follow, anp_access *access)
{
    DWORD attributes = GetFileAttributesW(WIDE(path));
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_DIRECTORY)) {
        return attributes == INVALID_FILE_ATTRIBUTES ? errno_if(true) : ENOTDIR;
    }
    PSID owner = NULL;
    PSECURITY_DESCRIPTOR security;
    DWORD failure = GetNamedSecurityInfoW(WIDE(path), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION,
                                          &owner, NULL, NULL, NULL, &security);
    if (failure) {
        return anp_errno_for(failure);
    }
    bool trusted = !owner || is_own_user(owner) || IsWellKnownSid(owner, WinLocalSystemSid) ||
                   IsWellKnownSid(owner, WinBuiltinAdministratorsSid);
    LocalFree(security);
    *access = trusted ? ANP_ACCESS_PRIVATE : ANP_ACCESS_FOREIGN;
    *access = !follow && (attributes & FILE_ATTRIBUTE_REPARSE_POINT) ? ANP_ACCESS_LINK : *access;
    return 0;
}

int anp_folder_visit(const char *path, int (*visit)(void *context, const char *name), void *context)
{
    char name[3 * LONGEST_PATH];
    snprintf(name, sizeof name, "%s\\*", path);
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(WIDE(name), &entry);
    int failure = errno_if(search == INVALID_HANDLE_VALUE);
    if (failure) {
        return failure == ENOENT ? 0 : failure;
    }
    for (bool more = true; more && !failure;) {
        WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, name, sizeof name, NULL, NULL);
        failure = visit(context, name);
        more = !failure && FindNextFileW(search, &entry);
        failure = failure ? failure : errno_if(!more && GetLastError() != ERROR_NO_MORE_FILES);
    }
    FindClose(search);
    return failure;
}

static int identify(anp_file *file)
{
    BY_HANDLE_FILE_INFORMATION facts;
    if (!GetFileInformationByHandle(file->handle, &facts)) {
        return errno_if(true);
    }
    file->volume = facts.dwVolumeSerialNumber;
    file->index = ((uint64_t)facts.nFileIndexHigh << 32U) | facts.nFileIndexLow;
    return 0;
}

/* A new file is identified now, because Wine cannot do that once it has been renamed. */
int anp_file_open(anp_file *file, const char *path, anp_file_mode mode, bool for_group)
{
    (void)for_group;
    DWORD access = mode == ANP_FILE_READ ? GENERIC_READ : GENERIC_READ | GENERIC_WRITE;
    bool is_new = mode == ANP_FILE_NEW;
    int failure = open_file(&file->handle, path, access, is_new ? CREATE_NEW : OPEN_EXISTING);
    file->descriptor = -1;
    file->is_open = !failure;
    return is_new && !failure ? identify(file) : failure;
}

/* A deleted file may keep its name while it is open, and then nobody can open it. */
int anp_file_find(const anp_file *file, const char *path)
{
    if (!file->is_open || anp_file_is_deleted(file)) {
        return ENOENT;
    }
    anp_file named;
    int failure = open_file(&named.handle, path, 0, OPEN_EXISTING);
    if (!failure) {
        failure = identify(&named);
        CloseHandle(named.handle);
    }
    if (failure) {
        return failure;
    }
    return named.volume == file->volume && named.index == file->index ? 0 : ENOENT;
}

bool anp_file_is_deleted(const anp_file *file)
{
    FILE_STANDARD_INFO facts;
    return GetFileInformationByHandleEx(file->handle, FileStandardInfo, &facts, sizeof facts) &&
           facts.DeletePending;
}

void anp_file_close(anp_file *file)
{
    if (file->is_open) {
        CloseHandle(file->handle);
        if (file->descriptor >= 0) {
            closesocket((SOCKET)file->descriptor);
        }
        file->is_open = false;
    }
}

bool anp_path_exists(const char *path)
{
    return GetFileAttributesW(WIDE(path)) != INVALID_FILE_ATTRIBUTES;
}

int anp_path_rename(const char *from, const char *to)
{
    return errno_if(!MoveFileExW(WIDE(from), WIDE(to), MOVEFILE_REPLACE_EXISTING));
}

/* A deleted file may keep its name until its last handle is closed, and whoever opens or makes a
 * file of that name meanwhile is told that access is denied. Renaming it frees the name at once. */
void anp_path_remove(const char *path)
{
    char aside[3 * LONGEST_PATH];
    snprintf(aside, sizeof aside, "%s.%" PRIx64, path, anp_random_seed());
    DeleteFileW(WIDE(anp_path_rename(path, aside) == 0 ? aside : path));
}

int anp_pipe_make(anp_file *pipe, const char *path, bool for_group)
{
    uint16_t port;
    int failure = anp_file_open(pipe, path, ANP_FILE_NEW, for_group);
    failure = failure ? failure : anp_loopback_socket(&pipe->descriptor, &port);
    failure = failure ? failure : anp_file_write(pipe, 0, &port, sizeof port);
    if (failure) {
        anp_file_close(pipe);
    }
    return failure;
}

void anp_pipe_signal(const char *path)
{
    anp_file file = {0};
    uint16_t port;
    size_t count;
    if (anp_file_open(&file, path, ANP_FILE_READ, false) == 0 &&
        anp_file_read(&file, 0, &port, sizeof port, &count) == 0 && count == sizeof port) {
        anp_loopback_signal(port);
    }
    anp_file_close(&file);
}

#endif
