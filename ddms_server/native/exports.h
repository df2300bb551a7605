// Reading and changing the symbols that a loaded file offers to the dynamic linker.
#include <link.h>

// Return the loaded file that holds an address, or NULL.
struct link_map *file_at(const void *address);

// Return the address of a table that a file's dynamic section lists, such as DT_STRTAB, or NULL.
void *table_of(const struct link_map *file, ElfW(Sxword) tag);

// Return the address that a file exports under a name, or NULL. Its dependencies do not count.
void *exported_by(const struct link_map *file, const char *name);

// Make later searches that end at a file's export find `replacement`. What is bound already stays.
// Nothing changes if the system will not let the symbol table be written.
void redirect_export(const struct link_map *file, const char *name, void *replacement);
