// The widget's side of view.js, which is sent ahead of this file in one module.
/* global mount */

function transportOf(model) {
  const pending = new Map();
  model.on("msg:custom", ({ id, reply, error }) => {
    const [resolve, reject] = pending.get(id) ?? [];
    pending.delete(id);
    if (error) reject?.(new Error(error));
    else resolve?.(reply);
  });
  return (route, body) =>
    new Promise((resolve, reject) => {
      const id = `${Math.random()}`; // every window on this kernel hears each reply
      pending.set(id, [resolve, reject]);
      try {
        model.send({ id, route, body });
      } catch {
        reject(new Error("The kernel has gone. Run the cell again."));
      }
    });
}

// An output in Lab is only its static form, inside <axon-output>, and this takes that element over. So a
// saved notebook never refers to a widget, which Lab would show as an error once the kernel had gone.
function initialize({ model }) {
  if (!customElements.get("axon-output")) {
    const announce = (detail) => document.dispatchEvent(new CustomEvent("axon-output", { detail }));
    customElements.define(
      "axon-output",
      class extends HTMLElement {
        connectedCallback() {
          announce(this);
        }
        disconnectedCallback() {
          announce(this);
        }
      },
    );
  }
  const transport = transportOf(model), views = new Map(), states = new WeakMap();
  function release(element) {
    const { view, still } = views.get(element);
    views.delete(element);
    states.set(element, view.state);
    view.dispose();
    element.replaceChildren(...still);
  }
  function follow({ detail: element }) {
    if (element.dataset.key !== model.get("key")) return;
    if (element.isConnected && !views.has(element)) {
      const still = [...element.childNodes], state = states.get(element) ?? model.get("view");
      views.set(element, { still, view: mount(element, { transport, state }) });
    } else if (!element.isConnected && views.has(element)) release(element);
  }
  // A notebook that is opened again has a new model for the same widget, and the old one is not told.
  const giveWay = ({ detail: key }) => key === model.get("key") && end();
  function end() {
    document.removeEventListener("axon-widget", giveWay);
    document.removeEventListener("axon-output", follow);
    [...views.keys()].forEach(release);
  }
  document.dispatchEvent(new CustomEvent("axon-widget", { detail: model.get("key") }));
  document.addEventListener("axon-widget", giveWay);
  document.addEventListener("axon-output", follow);
  document.querySelectorAll("axon-output").forEach((detail) => follow({ detail }));
  model.on("comm:close", end);
  model.on("comm_live_update", end);
  return end;
}

function render({ model, el }) {
  el.classList.add("axon-widget");
  el.innerHTML = model.get("still");
  return mount(el, { transport: transportOf(model), state: model.get("view") }).dispose;
}

export default { initialize, render };
