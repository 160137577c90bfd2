#include "waitgraph/wait_graph.h"

static void edge_free(gpointer data)
{
    WaitEdge *edge = data;

    g_free(edge->relation);
    g_free(edge->index);
    g_free(edge->object);
    g_free(edge->address);
    g_free(edge->context);
    g_free(edge->via);
    g_free(edge->acquired_by);
    g_free(edge->acquired_location);
    g_free(edge->acquired_via);
    g_free(edge);
}

static void node_free(gpointer data)
{
    WaitNode *node = data;

    g_free(node->name);
    g_free(node->query);
    g_free(node->location);
    g_ptr_array_unref(node->edges);
    g_free(node);
}

WaitGraph *wait_graph_new(void)
{
    WaitGraph *graph = g_new0(WaitGraph, 1);

    graph->nodes = g_ptr_array_new_with_free_func(node_free);
    graph->by_pid = g_hash_table_new(g_int_hash, g_int_equal);
    return graph;
}

void wait_graph_free(WaitGraph *graph)
{
    g_hash_table_unref(graph->by_pid);
    g_ptr_array_unref(graph->nodes);
    g_free(graph);
}

WaitNode *wait_graph_ensure_node(WaitGraph *graph, int pid)
{
    WaitNode *node = g_hash_table_lookup(graph->by_pid, &pid);

    if (!node) {
        node = g_new0(WaitNode, 1);
        node->pid = pid;
        node->edges = g_ptr_array_new_with_free_func(edge_free);
        g_ptr_array_add(graph->nodes, node);
        g_hash_table_insert(graph->by_pid, &node->pid, node);
    }
    return node;
}

WaitEdge *wait_graph_add_edge(WaitGraph *graph, int waiter_pid, int holder_pid)
{
    WaitEdge *edge = g_new0(WaitEdge, 1);

    edge->waiter = wait_graph_ensure_node(graph, waiter_pid);
    edge->holder = wait_graph_ensure_node(graph, holder_pid);
    g_ptr_array_add(edge->waiter->edges, edge);
    return edge;
}
