# @package _global_
experiment:
  title: Ordering against spectral clustering on CIFAR-100
  source: Thoma 2017, Table 4
  kind: clusters
  note: >-
    The author clustered a weaker network (53.16%), and chose the number of clusters by hand.
  published:
    fish: {spectral_errors: 5, ordering_errors: 4}
    flowers: {spectral_errors: 5, ordering_errors: 2}
    people: {spectral_errors: 2, ordering_errors: 0}
    reptiles: {spectral_errors: 9, ordering_errors: 6}
    trees: {spectral_errors: 3, ordering_errors: 0}
    total: {spectral_errors: 24, ordering_errors: 12}

clusters:
  joined: 0.5
  groups:  # Krizhevsky's superclasses
    aquatic_mammals: [beaver, dolphin, otter, seal, whale]
    fish: [aquarium_fish, flatfish, ray, shark, trout]
    flowers: [orchid, poppy, rose, sunflower, tulip]
    food_containers: [bottle, bowl, can, cup, plate]
    fruit_and_vegetables: [apple, mushroom, orange, pear, sweet_pepper]
    household_electrical_devices: [clock, keyboard, lamp, telephone, television]
    household_furniture: [bed, chair, couch, table, wardrobe]
    insects: [bee, beetle, butterfly, caterpillar, cockroach]
    large_carnivores: [bear, leopard, lion, tiger, wolf]
    large_man-made_outdoor_things: [bridge, castle, house, road, skyscraper]
    large_natural_outdoor_scenes: [cloud, forest, mountain, plain, sea]
    large_omnivores_and_herbivores: [camel, cattle, chimpanzee, elephant, kangaroo]
    medium_mammals: [fox, porcupine, possum, raccoon, skunk]
    non-insect_invertebrates: [crab, lobster, snail, spider, worm]
    people: [baby, boy, girl, man, woman]
    reptiles: [crocodile, dinosaur, lizard, snake, turtle]
    small_mammals: [hamster, mouse, rabbit, shrew, squirrel]
    trees: [maple_tree, oak_tree, palm_tree, pine_tree, willow_tree]
    vehicles_1: [bicycle, bus, motorcycle, pickup_truck, train]
    vehicles_2: [lawn_mower, rocket, streetcar, tank, tractor]
