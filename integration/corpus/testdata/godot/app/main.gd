# A ship that shoots, under meteors that fall at random.
extends Node2D

const SHIP_SPEED = 200
const SHOT_SPEED = 300

var ship = Vector2(240, 290)
var meteors = []
var shots = []

func _ready():
	randomize()

func _input(event):
	if event.is_action_pressed("ui_select"):
		shots.append(ship)

func _process(delta):
	ship.x += (Input.get_action_strength("ui_right") - Input.get_action_strength("ui_left")) * SHIP_SPEED * delta
	if randf() < 4 * delta:
		meteors.append(Vector2(rand_range(0, 480), 0))
	for i in meteors.size():
		meteors[i].y += 80 * delta
	for i in shots.size():
		shots[i].y -= SHOT_SPEED * delta
	$Status.text = "Meteors: %d, shots: %d" % [meteors.size(), shots.size()]
	update()

func _draw():
	draw_rect(Rect2(ship - Vector2(15, 5), Vector2(30, 10)), Color.orange)
	for meteor in meteors:
		draw_circle(meteor, 10, Color.lightgray)
	for shot in shots:
		draw_circle(shot, 4, Color.yellow)
