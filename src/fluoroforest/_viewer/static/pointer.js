// The mouse on a scene: drag to pan, wheel to zoom, click to pick a cell; or drag a lasso while `scene.onLasso` is set.

function followPointer(scene) {
  const { canvas } = scene;
  let [drag, isClick] = [null, false];
  const at = (event) => [event.offsetX, event.offsetY];

  function hover(row, position) {
    if (row !== scene.hovered) scene.redraw();
    scene.hovered = row;
    canvas.style.cursor = scene.onLasso ? "crosshair" : row >= 0 ? "pointer" : "grab";
    scene.onHover?.(row, position);
  }

  canvas.onpointerdown = (event) => {
    if (event.button !== 0 || scene.place === null) return;
    canvas.setPointerCapture(event.pointerId);
    drag = { start: at(event), last: at(event), moved: false };
    if (scene.onLasso) scene.lasso = [scene.toTissue(...at(event))];
  };
  canvas.onpointermove = (event) => {
    const [x, y] = at(event);
    if (!drag) return hover(scene.onLasso ? -1 : scene.rowAt(x, y), [x, y]);
    drag.moved ||= Math.hypot(x - drag.start[0], y - drag.start[1]) > 4;
    if (!drag.moved) return;
    if (scene.lasso) {
      scene.lasso.push(scene.toTissue(x, y));
      scene.redraw();
    } else {
      scene.x -= (x - drag.last[0]) / scene.scale;
      scene.y -= (y - drag.last[1]) / scene.scale;
      scene.moved();
    }
    drag.last = [x, y];
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const [lasso, ended] = [scene.lasso, event.type === "pointerup" && drag];
    [drag, scene.lasso] = [null, null];
    scene.redraw();
    isClick = ended && !lasso && !ended.moved;
    if (ended && lasso?.length > 2) scene.onLasso?.(lasso);
  };
  // Only a click tells whether it is the second of two.
  canvas.onclick = (event) => {
    const row = isClick ? scene.rowAt(...at(event)) : -1;
    if (row >= 0) scene.onPick(row);
  };
  canvas.onpointerleave = () => hover(-1, null);
  canvas.addEventListener(
    "wheel",
    (event) => {
      // Scrolling past a widget that is not in use should scroll the notebook.
      if (!scene.app.link.transport.isPage && !scene.app.root.matches(":focus-within")) return;
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1);
      scene.zoom(Math.exp(-0.002 * clamp(pixels, -200, 200)), ...at(event));
    },
    { passive: false },
  );
}
