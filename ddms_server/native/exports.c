// It reads the tables itself, since dlsym needs a handle, allocates, and changes what dlerror says.
#define _GNU_SOURCE
#include "exports.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct link_map *file_at(const void *address) {
    Dl_info unused;
    struct link_map *file = NULL;
    return dladdr1(address, &unused, (void **)&file, RTLD_DL_LINKMAP) ? file : NULL;
}

void *table_of(const struct link_map *file, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *each = file->l_ld; each && each->d_tag; each++) {
        if (each->d_tag != tag) continue;
        bool is_relocated = each->d_un.d_ptr >= file->l_addr;  // only if the section is writable
        return (void *)(each->d_un.d_ptr + (is_relocated ? 0 : file->l_addr));
    }
    return NULL;
}

struct gnu_hash_table {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    ElfW(Addr) filter[];  // then the buckets, and then a hash for each symbol
};

struct symbols {
    ElfW(Sym) *first, *end;
};

// Return the run of symbols that has every version of a name, among others.
static struct symbols candidates_for(const struct link_map *file, const char *name) {
    ElfW(Sym) *all = table_of(file, DT_SYMTAB);
    const struct gnu_hash_table *table = table_of(file, DT_GNU_HASH);
    if (!table || !table->bucket_count) {
        const uint32_t *old_table = table_of(file, DT_HASH);
        uint32_t count = old_table ? old_table[1] : 0;
        return (struct symbols){all, all + count};
    }
    uint32_t hash = 5381;
    for (; *name; name++) hash = 33 * hash + (unsigned char)*name;
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *hashes = buckets + table->bucket_count;
    uint32_t first = buckets[hash % table->bucket_count], last = first;
    if (!first) return (struct symbols){all, all};
    while (!(hashes[last - table->first_symbol] & 1)) last++;  // the low bit ends a bucket
    return (struct symbols){all + first, all + last + 1};
}

static bool defines(const struct link_map *file, const ElfW(Sym) *symbol, const char *name) {
    const char *names = table_of(file, DT_STRTAB);
    return symbol->st_shndx != SHN_UNDEF && !strcmp(names + symbol->st_name, name);
}

void *exported_by(const struct link_map *file, const char *name) {
    struct symbols candidates = candidates_for(file, name);
    for (ElfW(Sym) *each = candidates.first; each < candidates.end; each++)
        if (defines(file, each, name)) return (void *)(file->l_addr + each->st_value);
    return NULL;
}

// For dl_iterate_phdr: return the protection of the file's segment at `address`, or 0 if it has none.
static int protection_at(struct dl_phdr_info *file, size_t size, void *address) {
    for (const ElfW(Phdr) *each = file->dlpi_phdr; each < file->dlpi_phdr + file->dlpi_phnum; each++) {
        uintptr_t offset = (uintptr_t)address - file->dlpi_addr - each->p_vaddr;
        if (each->p_type != PT_LOAD || offset >= each->p_memsz) continue;
        int writing = each->p_flags & PF_W ? PROT_WRITE : 0;
        int running = each->p_flags & PF_X ? PROT_EXEC : 0;
        return PROT_READ | writing | running;
    }
    return 0;
}

static void overwrite(ElfW(Addr) *word, ElfW(Addr) value) {
    size_t page_size = getpagesize();
    void *page = (void *)((uintptr_t)word / page_size * page_size);
    int protection = dl_iterate_phdr(protection_at, word);
    if (!protection || mprotect(page, page_size, protection | PROT_WRITE)) return;
    *word = value;
    mprotect(page, page_size, protection);
}

void redirect_export(const struct link_map *file, const char *name, void *replacement) {
    void *original = exported_by(file, name);
    struct symbols candidates = candidates_for(file, name);
    for (ElfW(Sym) *each = candidates.first; each < candidates.end; each++) {
        bool is_original = (void *)(file->l_addr + each->st_value) == original;
        bool is_plain = ELF64_ST_TYPE(each->st_info) == STT_FUNC;  // and not chosen at load time
        if (is_original && is_plain && defines(file, each, name))
            overwrite(&each->st_value, (uintptr_t)replacement - file->l_addr);
    }
}
