/* Preloaded, this notes in $JOURNAL each write to a store's files, and when it became safe. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void note(const char *what, int fd, long offset, const void *data, long size) {
  static int journal = -1;
  char link[64], path[4096] = "", line[128];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (readlink(link, path, sizeof path - 1) < 0 || !strstr(path, ".mem/")) return;
  if (journal < 0) journal = open(getenv("JOURNAL"), O_WRONLY | O_APPEND);
  int length = snprintf(line, sizeof line, "%s %s %ld %ld\n", what, strrchr(path, '/') + 1,
                        offset, size);
  struct iovec parts[] = {{line, length}, {(void *)data, size}};
  syscall(SYS_writev, journal, parts, 2);
}

static ssize_t noted(int fd, const struct iovec *parts, long offset, ssize_t written) {
  for (ssize_t left = written; left > 0; parts++) {
    long size = (long)parts->iov_len < left ? (long)parts->iov_len : left;
    note("write", fd, offset, parts->iov_base, size);
    if (fcntl(fd, F_GETFL) & O_DSYNC) note("sync-last", fd, 0, NULL, 0);
    offset += size, left -= size;
  }
  return written;
}

#define HOOK(suffix) \
  ssize_t pwrite##suffix(int fd, const void *data, size_t size, off_t offset) { \
    struct iovec part = {(void *)data, size}; \
    return noted(fd, &part, offset, REAL(pwrite##suffix)(fd, data, size, offset)); \
  } \
  ssize_t pwritev##suffix(int fd, const struct iovec *parts, int count, off_t offset) { \
    return noted(fd, parts, offset, REAL(pwritev##suffix)(fd, parts, count, offset)); \
  } \
  int posix_fallocate##suffix(int fd, off_t offset, off_t size) { \
    note("grow", fd, offset + size, NULL, 0); \
    return REAL(posix_fallocate##suffix)(fd, offset, size); \
  }
HOOK()
HOOK(64)

ssize_t writev(int fd, const struct iovec *parts, int count) {
  long offset = lseek(fd, 0, SEEK_CUR);
  return noted(fd, parts, offset, REAL(writev)(fd, parts, count));
}

int fsync(int fd) {
  note("sync", fd, 0, NULL, 0);
  return REAL(fsync)(fd);
}

int fdatasync(int fd) {
  note("sync", fd, 0, NULL, 0);
  return REAL(fdatasync)(fd);
}
