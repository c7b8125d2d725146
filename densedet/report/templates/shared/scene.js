// Photos with things drawn on them: a crop, a whole photo, or linked photos as one picture.

const cornersOf = (row, prefix = "") => ["x1", "y1", "x2", "y2"].map((name) => row[prefix + name]);
const outline = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
const wholeOf = (photo) => [0, 0, photo.width, photo.height];
const middleOf = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];

function boundsOf(points) {
  const least = (axis, sign) => sign * points.reduce((best, point) => Math.min(best, sign * point[axis]), Infinity);
  return [least(0, 1), least(1, 1), least(0, -1), least(1, -1)];
}

const IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0, 1];
const homographyOf = (photo) => ["11", "12", "13", "21", "22", "23", "31", "32", "33"].map((at) => photo[`h${at}`]);
const depthAt = (m, [x, y]) => m[6] * x + m[7] * y + m[8];
const moved = (m, [x, y]) => [m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]].map((v) => v / depthAt(m, [x, y]));
const inverse = ([a, b, c, d, e, f, g, i, j]) =>
  [e * j - f * i, c * i - b * j, b * f - c * e, f * g - d * j, a * j - c * g, c * d - a * f, d * i - e * g, b * g - a * i, a * e - b * d];
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** Each photo's matrix into one frame. Along a long aisle perspective piles up, so there they are only shifted and scaled. */
function arranged(photos) {
  if (photos.length === 1) return [IDENTITY];
  const matrices = photos.map(homographyOf);
  const sides = photos.flatMap((photo, n) => {
    const corners = outline(wholeOf(photo)), [a, b, c, d] = corners.map((corner) => moved(matrices[n], corner));
    const inFront = new Set(corners.map((corner) => depthAt(matrices[n], corner) > 0)).size === 1;
    return inFront ? [distance(a, d), distance(b, c)] : [Infinity];
  });
  if (Math.max(...sides) < 2 * Math.min(...sides)) return matrices;

  const strip = [IDENTITY];
  for (let n = 1; n < photos.length; n++) {
    const toEarlier = (point) => moved(inverse(matrices[n - 1]), moved(matrices[n], point));
    const earlierMiddle = moved(inverse(matrices[n]), moved(matrices[n - 1], middleOf(wholeOf(photos[n - 1]))));
    const within = earlierMiddle.map((value, axis) => Math.min(Math.max(value, 0), wholeOf(photos[n])[2 + axis]));
    const [x, y] = middleOf([...middleOf(wholeOf(photos[n])), ...within]);
    const [seam, below] = [[x, y], [x, y + 1]].map((point) => moved(strip[n - 1], toEarlier(point)));
    const scale = Math.min(Math.max(distance(seam, below), 0.5), 2);
    strip.push([scale, 0, seam[0] - scale * x, 0, scale, seam[1] - scale * y, 0, 0, 1]);
  }
  return strip;
}

/** The part of a polygon that lies nearer to `own` than to any of the `others`. */
function nearest(polygon, own, others) {
  for (const other of others) {
    const lead = (point) => distance(point, other) ** 2 - distance(point, own) ** 2;
    polygon = polygon.flatMap((a, n, all) => {
      const b = all[(n + 1) % all.length], share = lead(a) / (lead(a) - lead(b));
      const crossing = lead(a) < 0 !== lead(b) < 0 ? [a.map((value, axis) => value + share * (b[axis] - value))] : [];
      return lead(a) < 0 ? crossing : [a, ...crossing];
    });
  }
  return polygon;
}

/** A canvas has no perspective, so a warped photo is drawn as a mesh of cells, each with an affine transform. */
function paintWarped(context, image, photo, matrix) {
  const cells = matrix[6] || matrix[7] ? 16 : 1, [width, height] = [image.width / cells, image.height / cells];
  const at = (column, row) => moved(matrix, [(column * photo.width) / cells, (row * photo.height) / cells]);
  for (let row = 0; row < cells; row++) {
    for (let column = 0; column < cells; column++) {
      const [x, y] = at(column, row), right = at(column + 1, row), below = at(column, row + 1);
      context.save();
      context.transform((right[0] - x) / width, (right[1] - y) / width, (below[0] - x) / height, (below[1] - y) / height, x, y);
      context.drawImage(image, column * width, row * height, width + 3, height + 3, 0, 0, width + 3, height + 3);
      context.restore();
    }
  }
}

const CANVAS_PIXELS = 12e6, CANVAS_SIDE = 16000, LONG_ASPECT = 2.4;

class Scene {
  /** `side` is the height in pixels to paint at. `viewOf` may choose the part of the frame to show. */
  constructor(photos, side, viewOf = null) {
    this.matrices = new Map(arranged(photos).map((matrix, n) => [photos[n], matrix]));
    this.view = viewOf?.(this) ?? boundsOf(photos.flatMap((photo) => this.polygon(photo, wholeOf(photo))));
    const [x1, y1, x2, y2] = this.view, [width, height] = [x2 - x1, y2 - y1];
    const scale = Math.min(side / height, CANVAS_SIDE / width, Math.sqrt(CANVAS_PIXELS / (width * height)));
    const canvas = h("canvas", { width: Math.ceil(scale * width), height: Math.ceil(scale * height) });
    this.shapes = svg("svg", { viewBox: `${x1} ${y1} ${width} ${height}`, preserveAspectRatio: "none" });
    this.element = h("div.scene.loading", { style: `--aspect: ${width / height}` }, canvas, this.shapes);
    this.element.classList.toggle("long", width > LONG_ASPECT * height);
    const context = canvas.getContext("2d");
    context.setTransform(scale, 0, 0, scale, -scale * x1, -scale * y1);
    this.paint(context, photos);
  }

  async paint(context, photos) {
    const images = await Promise.all(photos.map((photo) => pictureOf(photo.picture)));
    const middles = photos.map((photo) => moved(this.matrices.get(photo), middleOf(wholeOf(photo))));
    const draw = (n) => images[n] && paintWarped(context, images[n], photos[n], this.matrices.get(photos[n]));
    context.imageSmoothingQuality = "high";
    photos.forEach((_, n) => draw(n));
    // Once more, so that where photos overlap, the one whose middle is nearest lies on top.
    for (let n = 0; n < photos.length - 1; n++) {
      context.save();
      context.beginPath();
      for (const point of nearest(outline(this.view), middles[n], middles)) context.lineTo(...point);
      context.clip();
      draw(n);
      context.restore();
    }
    if (!images.some(Boolean)) this.element.append(h("span.absent", "The picture is not in this file"));
    this.element.classList.remove("loading");
  }

  point(photo, point) {
    return moved(this.matrices.get(photo), point);
  }

  polygon(photo, box) {
    return outline(box).map((corner) => this.point(photo, corner));
  }

  box(photo, box, kind, title = null) {
    const shape = svg("polygon", { points: this.polygon(photo, box).join(" "), class: kind }, title && svg("title", {}, title));
    return this.shapes.appendChild(shape);
  }

  line(photo, [x1, y1, x2, y2], kind) {
    this.shapes.append(svg("polyline", { points: [this.point(photo, [x1, y1]), this.point(photo, [x2, y2])].join(" "), class: kind }));
  }

  /** Labels are HTML, so that they keep their size on any screen. */
  label(photo, point, label) {
    const [x, y] = this.point(photo, point), [x1, y1, x2, y2] = this.view;
    const within = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`;
    label.style.setProperty("--x", within((x - x1) / (x2 - x1)));
    label.style.setProperty("--y", within((y - y1) / (y2 - y1)));
    this.element.append(label);
  }
}

/** A box with enough of its neighbours to judge it by, in a picture of this aspect. */
function crop(photo, box, aspect, kind) {
  const needed = Math.max(1.3 * (box[2] - box[0]), 1.9 * aspect * (box[3] - box[1]), (aspect * Math.min(photo.width, photo.height)) / 5);
  const fitting = Math.max(Math.min(photo.width, aspect * photo.height), box[2] - box[0], aspect * (box[3] - box[1]));
  const width = Math.min(needed, fitting), size = [width, width / aspect];
  const start = middleOf(box).map((middle, axis) => {
    const spare = wholeOf(photo)[2 + axis] - size[axis];
    return spare < 0 ? spare / 2 : Math.min(Math.max(middle - size[axis] / 2, 0), spare);
  });
  const scene = new Scene([photo], 400, () => [...start, start[0] + size[0], start[1] + size[1]]);
  scene.box(photo, box, `marked ${kind}`);
  return scene.element;
}
