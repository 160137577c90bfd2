/* Replaces entries of the global offset table of the server's executable or of a loaded library. */
#include "observer.h"

#include <dlfcn.h>
#include <link.h>

static_assert(sizeof(void *) == 8, "the module requires a 64-bit ELF platform");

/* Returns the address that an entry of the dynamic section has, or nullptr. On some architectures the loader
 * has already added the library's base. */
static const void *find_dynamic_address(const struct link_map *library, ElfW(Sxword) tag, size_t *value)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != tag)
            continue;
        *value = entry->d_un.d_val;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        return (const void *)(*value < library->l_addr ? *value + library->l_addr : *value);
    }
    *value = 0;
    return nullptr;
}

void replace_import(void *handle, const char *name, void *replacement)
{
    static const ElfW(Sxword) tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    struct link_map *library = nullptr;
    size_t size = 0;

    if (dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0)
        elog(ERROR, "pgtangle: dlinfo failed for the library that imports %s: %s", name, dlerror());

    const ElfW(Sym) *symbols = find_dynamic_address(library, DT_SYMTAB, &size);
    const char *names = find_dynamic_address(library, DT_STRTAB, &size);

    for (size_t table = 0; table < lengthof(tables); table++) {
        const ElfW(Rela) *relocations = find_dynamic_address(library, tables[table][0], &size);

        find_dynamic_address(library, tables[table][1], &size);
        for (size_t i = 0; relocations && i < size / sizeof *relocations; i++) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            void **slot = (void **)(library->l_addr + relocations[i].r_offset);

            if (strcmp(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, name) != 0)
                continue;
            make_writable(slot, sizeof *slot);
            *slot = replacement;
        }
    }
}
