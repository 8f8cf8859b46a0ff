// Returns the logarithms of round rates within a logarithmic range.
function computeLogTicks([low, high], count) {
  if (high - low < 0.7) return computeTicks([10 ** low, 10 ** high], count).map(Math.log10);
  const decades = Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, index) => Math.floor(low) + index);
  const factors = 3 * (high - low) > count ? [1] : [1, 2, 5];
  return decades.flatMap(decade => factors.map(factor => decade + Math.log10(factor))).filter(tick => tick >= low && tick <= high);
}

// Puts the first of `texts` that fits at a side of (x, y) where it covers none of `boxes`, and adds its own box.
function placeLabel(parent, [x, y], texts, boxes) {
  const label = appendElement(parent, "text", { class: "point-label" });
  const [maxX, maxY] = [parent.ownerSVGElement.clientWidth, parent.ownerSVGElement.clientHeight - MARGIN.bottom];
  const overlaps = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  for (const text of texts) {
    label.textContent = text;
    const [width, height] = [label.getComputedTextLength(), 13];
    for (const [left, top] of [[8, -1], [-8 - width, -12], [8, -12], [-8 - width, -1], [-width / 2, 7], [-width / 2, -20]]) {
      const box = { x: x + left, y: y + top, width, height };
      label.setAttribute("x", box.x);
      label.setAttribute("y", box.y + 11);
      const isInside = box.x >= MARGIN.left && box.x + width <= maxX && box.y >= 0 && box.y + height <= maxY;
      if (isInside && !boxes.some(other => overlaps(box, other))) return boxes.push(box);
    }
  }
}

function drawRateChart(metric) {
  const points = rungs.map((rung, index) => ({ index, rate: rung.bitrate / 1000, score: metric.series[index].mean }));
  const validPoints = points.filter(point => point.rate && point.score !== null);
  getElement("rate-chart").hidden = !validPoints.length;
  if (!validPoints.length) return;
  const [svg, xRange] = [getElement("rate"), getPaddedRange(validPoints.map(point => Math.log10(point.rate)))];
  const yRange = getPaddedRange(validPoints.map(point => point.score));
  const { x, y } = drawAxes(svg, xRange, yRange, tick => [formatNumber(10 ** tick)], count => computeLogTicks(xRange, count));
  const getPosition = point => [x(Math.log10(point.rate)), y(point.score)];
  appendElement(svg, "text", { x: svg.clientWidth / 2, y: svg.clientHeight - 6, "text-anchor": "middle" }, "kbit/s, logarithmic");
  const codecs = [...new Set(metric.hulls.map(hull => hull.codec))];
  const getHullStyle = codec => ({ ...getLineStyle(COLORS.length * codecs.indexOf(codec)), stroke: "CanvasText", opacity: 0.6 });
  for (const hull of metric.hulls) {
    const coordinates = hull.rungs.map(index => getPosition(points[index])).join(" ");
    appendElement(svg, "polyline", { class: "hull", points: coordinates, ...getHullStyle(hull.codec) });
  }
  codecs.forEach((codec, row) => {
    const [left, top] = [x(xRange[1]) - 110, metric.sign > 0 ? y(yRange[0]) - 16 * (codecs.length - row) : MARGIN.top + 16 * (row + 1)];
    appendElement(svg, "path", { d: `M${left},${top}h34`, ...getHullStyle(codec) });
    appendElement(svg, "text", { x: left + 40, y: top + 4 }, codec ?? "");
  });
  const boxes = validPoints.map(getPosition).map(([x, y]) => ({ x: x - 6, y: y - 6, width: 12, height: 12 }));
  for (const point of validPoints) {
    const [{ index, rate, score }, [cx, cy]] = [point, getPosition(point)];
    const group = appendElement(svg, "g", { "data-rung": index });
    const fill = metric.hulls.some(hull => hull.rungs.includes(index)) ? getColor(index) : "Canvas";
    appendElement(group, "circle", { cx, cy, r: 5, fill, stroke: getColor(index), "stroke-width": 2 });
    appendElement(group, "title", {}, `${rungs[index].name}: ${formatNumber(score)} at ${formatNumber(rate)} kbit/s`);
    const stem = rungs[index].name.replace(/^.*[\\/]|\.[^.\\/]*$/g, "");
    placeLabel(group, [cx, cy], [`${index + 1} ${stem}`, `${index + 1}`], boxes);
  }
}

