/* CRC-32 and CRC-32C, eight bytes at a time. */
#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

typedef uint32_t Tables[8][256];
static Tables zlib, castagnoli;

static void fill(Tables tables, uint32_t polynomial) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int table = 0; table < 8; table++) {
      for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
      tables[table][byte] = crc;
    }
  }
}

void make_crc_tables(void) {
  fill(zlib, 0xEDB88320);
  fill(castagnoli, 0x82F63B78);
}

static uint32_t by_tables(Tables tables, uint32_t crc, const uint8_t *data, size_t size) {
  for (; size >= 8; data += 8, size -= 8) {
    uint32_t next = 0;
    for (int at = 0; at < 8; at++) {
      next ^= tables[7 - at][data[at] ^ (at < 4 ? crc >> 8 * at & 255 : 0)];
    }
    crc = next;
  }
  while (size--) crc = crc >> 8 ^ tables[0][(crc ^ *data++) & 255];
  return crc;
}

#ifdef __x86_64__
WITH_AVX2 static uint32_t by_instruction(uint64_t crc, const uint8_t *data, size_t size) {
  for (uint64_t word; size >= 8; data += 8, size -= 8) {
    memcpy(&word, data, 8);
    crc = _mm_crc32_u64(crc, word);
  }
  while (size--) crc = _mm_crc32_u8((uint32_t)crc, *data++);
  return (uint32_t)crc;
}
#endif

uint32_t crc32c(const void *data, size_t size) {
#ifdef __x86_64__
  if (instructions >= AVX2) return ~by_instruction(UINT32_MAX, data, size);
#endif
  return ~by_tables(castagnoli, UINT32_MAX, data, size);
}

uint32_t crc32_after(uint32_t crc, const void *data, size_t size) {
  return ~by_tables(zlib, ~crc, data, size);
}
