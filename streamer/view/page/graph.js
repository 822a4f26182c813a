// The graph from top to bottom, with each node's present rate, its latency and its drops.
const WIDTH = 352, ROW = 74, BOX = 50;
let before = null;

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent.append(element);
  return element;
}

// The nodes come upstream first.
function places(nodes, edges) {
  const rows = [], depth = new Map(), found = new Map();
  for (const { name } of nodes) {
    const above = edges.filter((edge) => edge.to === name).map((edge) => depth.get(edge.from) + 1);
    depth.set(name, Math.max(0, ...above));
    (rows[depth.get(name)] ??= []).push(name);
  }
  rows.forEach((names, row) => names.forEach((name, column) => {
    const room = WIDTH / names.length;
    found.set(name, { x: (column + 0.5) * room, y: row * ROW + 1, row, width: Math.min(room - 8, 200) });
  }));
  return { found, height: rows.length * ROW - (ROW - BOX) + 2 };
}

function rateOf(node, status) {
  const earlier = before?.nodes.find(({ name }) => name === node.name);
  const seconds = status.elapsed_s - before?.elapsed_s;
  const count = (each) => each.emitted || each.received;
  return earlier && seconds > 0 ? (count(node) - count(earlier)) / seconds : node.rate_hz;
}

export function drawGraph(svg, status) {
  const { found, height } = places(status.nodes, status.edges);
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${height}`);
  for (const edge of status.edges.filter(({ to }) => found.has(to))) {
    const a = found.get(edge.from), b = found.get(edge.to), top = a.y + BOX;
    // One that skips a row goes around what is there.
    const d = b.row - a.row > 1
      ? `M${a.x + a.width / 2},${a.y + BOX / 2} C${WIDTH},${top} ${WIDTH},${b.y} ${b.x + b.width / 2},${b.y + BOX / 2}`
      : `M${a.x},${top} C${a.x},${b.y} ${b.x},${top} ${b.x},${b.y}`;
    add(svg, "path", { d, class: edge.dropped ? "bad" : "" });
  }
  for (const node of status.nodes) {
    const { x, y, width } = found.get(node.name);
    const group = add(svg, "g", {});
    const dropped = status.edges.filter(({ to }) => to === node.name).reduce((sum, edge) => sum + edge.dropped, 0);
    const counts = Object.entries(node.counts).map(([name, count]) => `${count} ${name.replaceAll("_", " ")}`);
    const latency = node.latency_median_ms === null ? "" : `, ${node.latency_median_ms.toFixed(1)} ms`;
    add(group, "title", {}, [node.name, ...counts].join("\n"));
    add(group, "rect", { x: x - width / 2, y, width, height: BOX, rx: 5 });
    add(group, "text", { x, y: y + 16, class: "name" }, node.name);
    add(group, "text", { x, y: y + 30 }, `${rateOf(node, status).toFixed(0)}/s${latency}`);
    add(group, "text", { x, y: y + 43, class: dropped || counts.length ? "bad" : "" },
      dropped || !counts.length ? `${dropped} dropped` : counts[0]);
  }
  // Rates are over a few seconds, or they would jump by a whole message.
  if (!before || status.elapsed_s - before.elapsed_s > 4) before = status;
}
