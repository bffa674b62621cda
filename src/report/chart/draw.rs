//! Lays a chart out, and draws it with plotters.

use std::{io, path::Path, sync::Once};

use itertools::Itertools;
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{Chart, GREY, Glyph, INK, Panel, Point, Shape};
use crate::report::text::{printable, shortened};

const WIDTH: f64 = 1_100.0;
const LEFT: f64 = 130.0;
const RIGHT: f64 = 24.0;
const TITLE_HEIGHT: f64 = 36.0;
const LINE_HEIGHT: f64 = 19.0;
const TEXT: f64 = 15.0;
/// The width of an average letter at that size, with a little to spare.
const LETTER: f64 = 7.2;
/// Digits and made-up names are wider.
const WIDE_LETTER: f64 = 8.1;
const PNG_SCALE: f64 = 1.5;
const GRID: RGBColor = RGBColor(232, 236, 240);
/// Where a time axis starts and ends, as shares of a chart's width.
pub const PLOT_SHARE: [f64; 2] = [LEFT / WIDTH, 1.0 - RIGHT / WIDTH];

fn width_of(text: &str) -> f64 {
    text.chars().count() as f64 * LETTER
}

/// Where a panel and its parts go.
struct Frame {
    top: f64,
    left: f64,
    /// The plot's left, top, right and bottom.
    plot: [f64; 4],
    keys: Vec<Point>,
    bottom: f64,
}

impl Frame {
    fn new(panel: &Panel, (left, top): Point, width: f64, is_timed: bool) -> Self {
        let margin = if is_timed {
            LEFT
        } else {
            panel.y.ticks.iter().map(|(_, name)| width_of(name) * WIDE_LETTER / LETTER).fold(36.0, f64::max).min(LEFT)
                + 18.0
        };
        let (start, end) = (left + margin, left + width - RIGHT);
        let mut at =
            (start + if panel.title.is_empty() { 0.0 } else { width_of(&panel.title) * 1.12 + 18.0 }, top + 10.0);
        let place = |(name, ..): &(String, _, _)| {
            at = if at.0 + width_of(name) + 20.0 > end { (start, at.1 + LINE_HEIGHT) } else { at };
            let own = at;
            at.0 += width_of(name) + 32.0;
            own
        };
        let keys = panel.legend.iter().map(place).collect();
        let has_labels = panel.shapes.iter().any(|shape| matches!(shape, Shape::Rule(_, label) if !label.is_empty()));
        let plot_top = at.1 + 14.0 + if has_labels { LINE_HEIGHT } else { 0.0 };
        let plot_bottom = plot_top + f64::from(panel.height);
        Self {
            top,
            left,
            plot: [start, plot_top, end, plot_bottom],
            keys,
            bottom: plot_bottom + 34.0 + if panel.x.label.is_empty() { 0.0 } else { LINE_HEIGHT },
        }
    }
}

impl Chart {
    fn layout(&self) -> (Vec<Frame>, f64) {
        let (width, mut top, mut frames) = (WIDTH / self.columns as f64, TITLE_HEIGHT, Vec::new());
        for row in self.panels.chunks(self.columns) {
            frames.extend(
                row.iter()
                    .enumerate()
                    .map(|(column, panel)| Frame::new(panel, (column as f64 * width, top), width, self.end.is_some())),
            );
            top = frames.iter().map(|frame| frame.bottom).fold(top, f64::max);
        }
        (frames, top)
    }

    fn size(&self, scale: f64) -> (u32, u32) {
        ((WIDTH * scale) as u32, (self.layout().1 * scale) as u32)
    }

    pub fn svg(&self) -> io::Result<String> {
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, self.size(1.0)).into_drawing_area(), 1.0)?;
        Ok(svg)
    }

    pub fn save_png(&self, path: &Path) -> io::Result<()> {
        self.draw(BitMapBackend::new(path, self.size(PNG_SCALE)).into_drawing_area(), PNG_SCALE)
    }

    fn draw<B: DrawingBackend>(&self, area: DrawingArea<B, Shift>, scale: f64) -> io::Result<()> {
        static FONTS: Once = Once::new();
        FONTS.call_once(|| {
            for (style, font) in [(FontStyle::Normal, dejavu::sans::regular()), (FontStyle::Bold, dejavu::sans::bold())]
            {
                // A font that failed here fails the first text that is drawn.
                let _ = plotters::style::register_font("sans-serif", style, font);
            }
        });
        let pen = Pen { area, scale };
        let all = || {
            pen.area.fill(&WHITE)?;
            pen.text((12.0, 16.0), &self.title, pen.font(19.0, FontStyle::Bold, INK, HPos::Left))?;
            self.panels.iter().zip(self.layout().0).try_for_each(|(panel, frame)| pen.panel(panel, &frame))?;
            pen.area.present()
        };
        all().map_err(|error| io::Error::other(format!("cannot draw the chart {}: {error}", self.name)))
    }
}

struct Pen<B: DrawingBackend> {
    area: DrawingArea<B, Shift>,
    scale: f64,
}

type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

impl<B: DrawingBackend> Pen<B> {
    fn pixel(&self, (x, y): Point) -> (i32, i32) {
        ((x * self.scale).round() as i32, (y * self.scale).round() as i32)
    }

    fn font(&self, size: f64, style: FontStyle, colour: RGBColor, side: HPos) -> TextStyle<'static> {
        FontDesc::new(FontFamily::SansSerif, size * self.scale, style).color(&colour).pos(Pos::new(side, VPos::Center))
    }

    fn text(&self, at: Point, text: &str, style: TextStyle) -> Drawn<B> {
        if text.is_empty() {
            Ok(())
        } else {
            self.area.draw(&Text::new(printable(text).into_owned(), self.pixel((at.0, at.1 + 1.5)), style))
        }
    }

    fn label(&self, at: Point, text: &str, side: HPos) -> Drawn<B> {
        self.text(at, text, self.font(TEXT, FontStyle::Normal, INK, side))
    }

    fn line(&self, points: impl IntoIterator<Item = Point>, colour: RGBColor, width: u32) -> Drawn<B> {
        self.area.draw(&PathElement::new(
            points.into_iter().map(|point| self.pixel(point)).dedup().collect_vec(),
            colour.stroke_width(width),
        ))
    }

    fn dashes(&self, points: impl IntoIterator<Item = Point>, colour: RGBColor, width: u32) -> Drawn<B> {
        let path = points.into_iter().map(|point| self.pixel(point)).dedup().collect_vec();
        self.area.draw(&plotters::element::DashedPathElement::new(path, 7, 5, colour.stroke_width(width)))
    }

    fn block(&self, [from, to]: [Point; 2], colour: RGBColor) -> Drawn<B> {
        let (from, to) = (self.pixel(from), self.pixel(to));
        let (start, end) = ((from.0.min(to.0), from.1.min(to.1)), (from.0.max(to.0), from.1.max(to.1)));
        self.area.draw(&Rectangle::new([start, (end.0.max(start.0 + 1), end.1.max(start.1 + 1))], colour.filled()))
    }

    fn glyph(&self, (x, y): Point, colour: RGBColor, glyph: Glyph, size: f64) -> Drawn<B> {
        let (at, radius) = (self.pixel((x, y)), (size * self.scale).round() as i32);
        match glyph {
            Glyph::Block => self.block([(x - 6.0, y - 5.0), (x + 6.0, y + 5.0)], colour),
            Glyph::Solid => self.line([(x - 8.0, y), (x + 8.0, y)], colour, 2),
            Glyph::Dashed => self
                .line([(x - 8.0, y), (x - 2.0, y)], colour, 2)
                .and_then(|()| self.line([(x + 2.0, y), (x + 8.0, y)], colour, 2)),
            Glyph::Dot => self.area.draw(&Circle::new(at, radius, colour.filled())),
            Glyph::Triangle => self.area.draw(&TriangleMarker::new(at, radius + 1, colour.filled())),
            Glyph::Cross => self.area.draw(&Cross::new(at, radius, colour.stroke_width(2))),
        }
    }

    fn panel(&self, panel: &Panel, frame: &Frame) -> Drawn<B> {
        let [left, top, right, bottom] = frame.plot;
        let place =
            |(x, y): &Point| (left + panel.x.share(*x) * (right - left), bottom - panel.y.share(*y) * (bottom - top));
        self.text((left, frame.top + 10.0), &panel.title, self.font(TEXT, FontStyle::Bold, INK, HPos::Left))?;
        for ((name, colour, glyph), (x, y)) in panel.legend.iter().zip(&frame.keys) {
            self.glyph((x + 7.0, *y), *colour, *glyph, 4.0)?;
            self.label((x + 19.0, *y), name, HPos::Left)?;
        }
        for (value, name) in &panel.y.ticks {
            let y = place(&(0.0, *value)).1;
            self.label(
                (left - 7.0, y),
                &shortened(name, ((left - frame.left - 8.0) / WIDE_LETTER) as usize),
                HPos::Right,
            )?;
            if panel.y.has_grid {
                self.line([(left, y), (right, y)], GRID, 1)?;
            }
        }
        let room = ((right - left) / panel.x.ticks.len().max(1) as f64 / LETTER).max(7.0) as usize;
        for (value, name) in &panel.x.ticks {
            let x = place(&(*value, 0.0)).0;
            self.line(
                [(x, if panel.x.has_grid { top } else { bottom }), (x, bottom + 4.0)],
                if panel.x.has_grid { GRID } else { GREY },
                1,
            )?;
            self.label((x, bottom + 14.0), &shortened(name, room), HPos::Center)?;
        }
        self.label((f64::midpoint(left, right), bottom + 33.0), &panel.x.label, HPos::Center)?;
        let marker_size = ((bottom - top) / (panel.y.range.0 - panel.y.range.1).max(1.0) / 2.0).clamp(1.0, 4.0);
        for (index, shape) in panel.shapes.iter().enumerate() {
            match shape {
                Shape::Area(points, colour, opacity) => self.area.draw(&Polygon::new(
                    points.iter().map(|point| self.pixel(place(point))).dedup().collect_vec(),
                    colour.mix(*opacity),
                ))?,
                Shape::Line(points, colour, glyph) => {
                    for stretch in points
                        .split(|(_, value)| value.is_nan())
                        .filter(|stretch| stretch.len() > 1)
                        .map(|stretch| stretch.iter().map(place))
                    {
                        if *glyph == Glyph::Dashed {
                            self.dashes(stretch, *colour, 2)?
                        } else {
                            self.line(stretch, *colour, 2)?
                        }
                    }
                }
                Shape::Bar(corners, colour) => self.block([place(&corners[0]), place(&corners[1])], *colour)?,
                Shape::Marker(at, colour, glyph) => self.glyph(place(at), *colour, *glyph, marker_size)?,
                Shape::Text(at, text, colour) => {
                    self.text(place(at), text, self.font(TEXT - 1.0, FontStyle::Normal, *colour, HPos::Center))?
                }
                Shape::Rule(time, label) => {
                    let x = place(&(*time, 0.0)).0;
                    let next = if let Some(Shape::Rule(next, _)) = panel.shapes.get(index + 1) {
                        place(&(*next, 0.0)).0
                    } else {
                        right + RIGHT
                    };
                    self.dashes([(x, top - if label.is_empty() { 0.0 } else { 17.0 }), (x, bottom)], INK, 1)?;
                    let letters = ((next - x - 8.0) / LETTER) as usize;
                    self.label(
                        (x + 5.0, top - 10.0),
                        &if letters > 5 { shortened(label, letters) } else { String::new() },
                        HPos::Left,
                    )?;
                }
            }
        }
        self.line([(left, bottom), (right, bottom)], GREY, 1)
    }
}
