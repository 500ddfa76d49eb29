"""A one-node chat graph with the SQLite saver and its default durability."""

import sqlite3

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.benchmarks.timing import serve

model = ChatOpenAI(model="test-model", use_responses_api=False)
builder = StateGraph(MessagesState)
builder.add_node("chat", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_edge(START, "chat")
graph = builder.compile(SqliteSaver(sqlite3.connect("langgraph.sqlite", check_same_thread=False)))


def seed(thread, messages):
    graph.update_state({"configurable": {"thread_id": thread}}, {"messages": messages}, as_node="chat")


def turn(thread, prompt):
    config = {"configurable": {"thread_id": thread}}
    chunks = graph.stream({"messages": [("user", prompt)]}, config, stream_mode="messages")
    return {"text": "".join(chunk.content for chunk, _ in chunks)}


serve(seed, turn)
