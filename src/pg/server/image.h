/* Serializes a stopped cluster into one block of bytes, in which identical files are stored once. This
 * cluster image is unrelated to the database image that the server module restores after each run. */
#pragma once

#include <glib.h>

/* Returns the image of `directory`, or nullptr if it cannot be read. `cache_key` identifies the program and
 * the options that created the cluster. The caller owns the result. */
[[nodiscard]] GBytes *image_pack(const char *directory, const char *cache_key);

/* Returns true if the checksum of `image` is correct and its cache key equals `cache_key`. */
bool image_is_valid(GBytes *image, const char *cache_key);

typedef enum {
    IMAGE_SERVER_FILES,         /* all that a server needs to start; only a connection needs a database */
    IMAGE_SPARE_DATABASE,       /* CLUSTER_SPARE_DATABASE */
    IMAGE_MAINTENANCE_DATABASE, /* postgres */
    IMAGE_TEMPLATE_DATABASES,   /* template0 and template1 */
} ImagePart;

/* Writes one part of a valid image into `directory`, with the server's account as the owner. Each part
 * may be written once. IMAGE_SERVER_FILES must be the first, and needs an empty directory. */
[[nodiscard]] bool image_unpack(GBytes *image, ImagePart part, const char *directory, GError **error);
