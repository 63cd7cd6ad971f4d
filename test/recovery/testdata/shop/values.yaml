tag: v1
migrateImage: migrate:v1
# A label that the API server may refuse.
label: ok
# The delete policy and TTL of the migration.
policy: before-hook-creation
ttl: null
