/* Gives the storage interfaces of PostgreSQL 14 to 16 the names that they have in later versions. */
#pragma once

#include "postgres.h"

#include "storage/buf_internals.h"

#if PG_VERSION_NUM < 160000
#define RelFileLocator RelFileNode
#define RelFileLocatorBackend RelFileNodeBackend
#define DropRelationBuffers DropRelFileNodeBuffers
#define DropRelationAllLocalBuffers DropRelFileNodeAllLocalBuffers
#define RelationMapOidToFilenumber RelationMapOidToFilenode
#define rd_locator rd_node
#define relNumber relNode
#define dbOid dbNode
#define InitBufferTag(tag, locator, fork, block) INIT_BUFFERTAG(*(tag), *(locator), fork, block)
#define BufTagGetRelFileLocator(tag) ((tag)->rnode)
#endif

#if PG_VERSION_NUM < 170000
#define TransamVariables ShmemVariableCache
#define INVALID_PROC_NUMBER InvalidBackendId
#define GET_LOCAL_TRANSACTION_ID(process) ((process)->lxid)
#else
#define GET_LOCAL_TRANSACTION_ID(process) ((process)->vxid.lxid)
#endif
