// A control for each parameter that can change while the graph runs.
const controls = new Map();

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function controlFor({ value, choices }) {
  if (!choices) return element("input", typeof value === "boolean" ? { type: "checkbox" } : { placeholder: "automatic" });
  const select = element("select");
  select.append(...choices.map((choice) => element("option", { textContent: choice })));
  return select;
}

export function showParameters(container, nodes, set) {
  for (const node of nodes) {
    Object.entries(node.parameters).forEach(([name, parameter], index) => {
      const target = `${node.name}.${name}`;
      if (!controls.has(target)) {
        const input = controlFor(parameter), note = element("small", { className: "bad", role: "alert" });
        const label = element("label", { title: parameter.about });
        input.name = target;
        input.onchange = () => set(target, input.type === "checkbox" ? input.checked : input.value || null);
        label.append(name, input, note);
        container.append(...(index ? [] : [element("h2", { textContent: node.name })]), label);
        controls.set(target, { input, note });
      }
      const { input } = controls.get(target), { value } = parameter;
      if (input === document.activeElement) return;
      if (input.type === "checkbox") input.checked = value;
      else input.value = typeof value === "number" ? Number(value.toPrecision(6)) : value ?? "";
    });
  }
}

export function showAnswer(target, error) {
  controls.get(target).note.textContent = error;
}
