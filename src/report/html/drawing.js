"use strict";
const { rungs, metrics } = JSON.parse(document.getElementById("data").textContent);
const getElement = id => document.getElementById(id);
const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8856d8", "#8c6d31"];
const DASH_PATTERNS = ["none", "7 3", "2 3", "9 3 2 3"];
const getColor = index => COLORS[index % COLORS.length];
const getLineStyle = index => ({
  fill: "none",
  stroke: getColor(index),
  "stroke-width": 1.5,
  "stroke-dasharray": DASH_PATTERNS[Math.floor(index / COLORS.length) % DASH_PATTERNS.length],
});
const MARGIN = { left: 52, right: 44, top: 12, bottom: 38 };

function appendElement(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const formatNumber = value => String(Number(value.toPrecision(5)));

function computeTicks([low, high], count, minStep = 0) {
  const approximateStep = Math.max((high - low) / count, minStep);
  const power = 10 ** Math.floor(Math.log10(approximateStep));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= approximateStep * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function getPaddedRange(values) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const padding = 0.05 * (high - low) || 0.01 * Math.abs(high) || 1;
  return values.length ? [low - padding, high + padding] : [0, 1];
}

// Clears `svg`, draws its grid, and returns the conversions between data and pixel coordinates.
function drawAxes(svg, xRange, yRange, getLabels, getXTicks) {
  svg.replaceChildren();
  const [width, height] = [svg.clientWidth - MARGIN.left - MARGIN.right, svg.clientHeight - MARGIN.top - MARGIN.bottom];
  const x = value => MARGIN.left + ((value - xRange[0]) / (xRange[1] - xRange[0])) * width;
  const y = value => MARGIN.top + ((yRange[1] - value) / (yRange[1] - yRange[0])) * height;
  for (const tick of computeTicks(yRange, 7)) {
    appendElement(svg, "line", { class: "grid", x1: x(xRange[0]), x2: x(xRange[1]), y1: y(tick), y2: y(tick) });
    appendElement(svg, "text", { x: MARGIN.left - 6, y: y(tick) + 4, "text-anchor": "end" }, formatNumber(tick));
  }
  for (const tick of getXTicks(Math.max(2, width / 85))) {
    appendElement(svg, "line", { class: "grid", x1: x(tick), x2: x(tick), y1: y(yRange[0]), y2: y(yRange[1]) });
    getLabels(tick).forEach((label, row) => appendElement(svg, "text", { x: x(tick), y: y(yRange[0]) + 16 + 15 * row, "text-anchor": "middle" }, label));
  }
  return { x, y, height, toDataX: pixelX => xRange[0] + ((pixelX - MARGIN.left) / width) * (xRange[1] - xRange[0]) };
}

