// Names and text come from graphs and recordings, so they only ever go into `textContent`.
import { drawGraph } from "./graph.js";
import { showParameters, showAnswer } from "./parameters.js";

const state = document.getElementById("state");
const socket = new WebSocket(`ws://${location.host}/socket`);
const send = (request) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(request));
const cards = new Map();
let drawing = [];

function cardFor(topic) {
  if (!cards.has(topic)) {
    const figure = document.getElementById("topic").content.firstElementChild.cloneNode(true);
    const card = { figure, canvas: figure.querySelector("canvas"), times: [], cursor: null };
    figure.querySelector("b").textContent = topic;
    card.canvas.onpointermove = (event) => {
      const { clientWidth, clientHeight } = card.canvas;
      card.cursor = { probe: topic, x: event.offsetX / clientWidth, y: event.offsetY / clientHeight };
    };
    card.canvas.onpointerleave = () => {
      card.cursor = null;
      figure.querySelector("output").textContent = "";
    };
    document.getElementById("topics").append(figure);
    cards.set(topic, card);
  }
  return cards.get(topic);
}

function showScale(element, scale) {
  element.hidden = !scale;
  if (!scale) return;
  const [low, bar, high] = element.children;
  const wheel = scale.colours === "wheel";
  const written = (value) => `${Number(value.toPrecision(3))} ${scale.unit}`;
  low.textContent = wheel ? "" : written(scale.low);
  high.textContent = (wheel ? "at the rim, " : "") + written(scale.high);
  bar.className = wheel ? "wheel" : "";
  bar.style.background = wheel ? "" : `linear-gradient(to right, ${scale.stops.map((rgb) => `rgb(${rgb})`)})`;
}

async function showPicture(buffer) {
  const end = 4 + new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(4, end)));
  const { figure, canvas, times } = cardFor(header.topic);
  canvas.hidden = end === buffer.byteLength;
  if (!canvas.hidden) {
    const bitmap = await createImageBitmap(new Blob([buffer.slice(end)], { type: "image/jpeg" }));
    if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    }
    canvas.style.setProperty("--aspect", bitmap.width / bitmap.height);
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
  }
  const now = performance.now();
  times.push(now);
  while (times[0] < now - 2000) times.shift();
  const rate = times.length > 1 ? (1000 * (times.length - 1)) / (now - times[0]) : 0;
  figure.querySelector(".about").textContent =
    `${header.type} at ${header.t_s.toFixed(2)} s, ${rate.toFixed(0)} shown/s`;
  figure.querySelector("pre").textContent = header.text;
  showScale(figure.querySelector(".scale"), header.scale);
}

function showStatus(status) {
  const dropped = status.edges.reduce((sum, edge) => sum + edge.dropped, 0);
  state.textContent = `Running for ${status.elapsed_s.toFixed(0)} s, ${dropped} dropped`;
  state.classList.toggle("bad", dropped > 0);
  drawGraph(document.getElementById("graph"), status);
  showParameters(document.getElementById("parameters"), status.nodes, (set, value) =>
    send({ set, value, token: location.hash.slice(1) }));
}

async function askAgain() {
  await Promise.allSettled(drawing);
  drawing = [];
  // A hidden tab gets no animation frames, and so asks for nothing.
  if (document.hidden) await new Promise(requestAnimationFrame);
  for (const { cursor } of cards.values()) if (cursor) send(cursor);
  send("next");
}

socket.binaryType = "arraybuffer";
socket.onopen = () => send("next");
socket.onclose = () => {
  state.textContent = "The run has ended";
  state.classList.add("bad");
};
socket.onmessage = ({ data }) => {
  if (typeof data !== "string") return drawing.push(showPicture(data));
  const message = JSON.parse(data);
  if (message.status) showStatus(message.status);
  if (message.set) showAnswer(message.set, message.error);
  const card = cards.get(message.probe);
  if (card?.cursor) card.figure.querySelector("output").textContent = message.values;
  if (message.done) askAgain();
};
